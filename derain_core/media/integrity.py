"""Finds clips that break off. Demuxers take a cut for the end, so each container is asked in its own way."""

import os
from pathlib import Path

import av
from av.container import InputContainer

from derain_core.media.faults import FileError
from derain_core.media.ffmpeg import container_name, input_arguments, open_container, run_ffmpeg
from derain_core.media.packets import DAMAGED

UNKNOWN_RIFF_SIZE = 0xFFFFFFFF  # left by a recorder that could not seek back
TRANSPORT_PACKET_BYTES = (188, 192, 204)
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
FLV_SLACK_S = 0.25  # by which the stated length of a whole file may exceed its packets


def is_cut_short(path: Path, container: InputContainer) -> bool:
    """Refuses a hole. For an MP4, call it after a pass over the packets, which completes the index of fragments."""
    size = path.stat().st_size
    match container_name(container):
        case "mov":
            return any(entry.pos + entry.size > size for s in container.streams for entry in s.index_entries[-1:])
        case "avi":
            return _riff_size(path) > size
        case "gif":
            return not _tail(path).rstrip(b"\0\r\n").endswith(b"\0;")
        case "mpegts":
            return all(size % unit for unit in TRANSPORT_PACKET_BYTES) or _ends_in_zeros(path)
        case "matroska":  # it skips over damage, and only its log tells
            log = run_ffmpeg(*input_arguments(path), "-map", "0:V", "-codec", "copy", "-f", "null", "-")
            errors = [line for line in log if "matroska" in line or line.startswith("[in#")]
            if any("ended prematurely" not in line for line in errors) and not _ends_in_zeros(path):
                raise FileError(path, DAMAGED)
            return bool(errors)
        case "asf":
            with path.open("rb") as file:
                return int.from_bytes(file.read(1 << 16).partition(ASF_PROPERTIES)[2][24:32], "little") > size
        case "flv" | "mxf" as name:
            slack_s = _frame_s(container) + (FLV_SLACK_S if name == "flv" else 0)
            with open_container(path) as again:
                ends = (float((p.pts + (p.duration or 0)) * p.time_base) for p in again.demux() if p.pts is not None)
                return max(ends, default=0) + slack_s < (again.duration or 0) / av.time_base
        case _:
            return False


def ends_in_half_a_packet(path: Path, container: InputContainer) -> bool:
    """Only where the reader would hand it over as a whole one."""
    return (container_name(container) in ("gif", "mpegts") or _ends_in_zeros(path)) and is_cut_short(path, container)


def shortfall(container: InputContainer, stream: av.VideoStream, played_s: float) -> str:
    """Says how much of a clip that is cut short is missing."""
    match container_name(container):
        case "avi":  # FFmpeg scales an AVI's duration to what is left
            promised_s = float(stream.frames * (stream.time_base or 0))
        case "gif" | "mpegts" | "mpeg" | "asf":  # FFmpeg only estimates the length of these
            promised_s = 0
        case _:
            promised_s = (container.duration or 0) / av.time_base
    missing = (
        f"{promised_s - played_s:.2f} s or more are missing"
        if promised_s > played_s
        else "its full length is not known"
    )
    return f"is cut short: {played_s:.2f} s play, and {missing}"


def _frame_s(container: InputContainer) -> float:
    return 1 / float(container.streams.video[0].guessed_rate or 1)


def _ends_in_zeros(path: Path) -> bool:
    """A power cut may leave them where the last data was to go."""
    return not any(_tail(path))


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 512, 0))
        return file.read()


def _riff_size(path: Path) -> int:
    """The length that an AVI claims. A large one is a chain of RIFF chunks."""
    claimed = 0
    with path.open("rb") as file:
        while file.read(4) == b"RIFF" and (size := int.from_bytes(file.read(4), "little")) != UNKNOWN_RIFF_SIZE:
            claimed = file.seek(size, os.SEEK_CUR)
    return claimed
