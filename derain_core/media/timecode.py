"""SMPTE timecodes."""

import re
from fractions import Fraction


def advanced(timecode: str, frames: int, rate: Fraction) -> str:
    """The timecode that many frames later. Text that is no timecode stays as it is."""
    if not (frames and (parts := re.fullmatch(r"(\d+):(\d+):(\d+)([:;])(\d+)", timecode))):
        return timecode
    hour, minute, second, frame = map(int, parts.group(1, 2, 3, 5))
    fps = max(round(rate), 1)
    skipped = fps // 15 if parts[4] == ";" else 0  # labels that each minute leaves out, but for every tenth
    minutes = 60 * hour + minute
    count = (60 * minutes + second) * fps + frame - skipped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * fps - 9 * skipped)
    seconds, frame = divmod(count + skipped * (9 * tens + max(rest - skipped, 0) // (60 * fps - skipped)), fps)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{parts[4]}{frame:02}"
