"""Finds clips that break off. Demuxers take a cut for the end, so each container is asked in its own way."""

import os
from pathlib import Path

from av.container import InputContainer

from derain_core.media.ffmpeg import input_arguments, run_ffmpeg

UNKNOWN_RIFF_SIZE = 0xFFFFFFFF  # left by a recorder that could not seek back


def is_whole(path: Path, container: InputContainer) -> bool:
    """Call after a pass over the packets, which completes the index of a fragmented MP4."""
    size = path.stat().st_size
    match container.format.name.partition(",")[0]:
        case "mov":
            return all(entry.pos + entry.size <= size for s in container.streams for entry in s.index_entries[-1:])
        case "avi":
            return _riff_size(path) <= size
        case "gif":
            with path.open("rb") as file:
                file.seek(max(size - 1024, 0))
                return b"\0;" in file.read().rstrip(b"\0\r\n")[-2:]
        case _:  # Matroska skips over damage, and only its log tells
            errors = run_ffmpeg(*input_arguments(path), "-map", "0:V", "-codec", "copy", "-f", "null", "-")
            return not any("matroska" in line or line.startswith("[in#") for line in errors)


def _riff_size(path: Path) -> int:
    """The length that an AVI claims. A large one is a chain of RIFF chunks."""
    claimed = 0
    with path.open("rb") as file:
        while file.read(4) == b"RIFF" and (size := int.from_bytes(file.read(4), "little")) != UNKNOWN_RIFF_SIZE:
            claimed = file.seek(size, os.SEEK_CUR)
    return claimed
