"""The two doors to FFmpeg, the library and the binary. Both open a user's file as media and as nothing else."""

import re
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import imageio_ffmpeg
from av.container import Flags, InputContainer

# Playlists and scripts (HLS, DASH, concat, SDP) are demuxers too, and would open whatever they name.
DEMUXERS = "mov,matroska,avi,gif,mpegts,mpeg,mpegvideo,asf,flv,live_flv,mxf,dv,h264,hevc,nut,yuv4mpegpipe"
INPUT_GUARD = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}


def url(path: Path) -> str:
    """A name that FFmpeg cannot take for an option or a protocol."""
    return f"file:{path.absolute()}"


def open_container(path: Path, rate: Fraction | None = None, **options: str) -> InputContainer:
    """`rate` is that of a raw stream that states none. `options` must be known to the file's reader."""
    # PyAV's guessed timestamps are wrong for H.264 in AVI.
    container = av.open(url(path), container_options=INPUT_GUARD | {"fflags": "-genpts"} | options)
    if rate and container_name(container) in ("h264", "hevc"):
        container.close()
        return open_container(path, framerate=str(rate))
    if container_name(container) in ("mpeg", "mpegvideo"):  # they time only some of their frames
        container.flags |= Flags.gen_pts.value
    return container


def container_name(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def input_arguments(path: Path) -> list[str]:
    return [*(word for key, value in INPUT_GUARD.items() for word in (f"-{key}", value)), "-i", url(path)]


def run_ffmpeg(*arguments: str) -> list[str]:
    """Runs the binary to its end and returns the errors that it got past. An interrupt kills it."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-loglevel", "error", *arguments]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    errors = [re.sub(r" @ (0x)?[0-9a-f]+", "", line) for line in result.stderr.splitlines()]
    if result.returncode:
        raise RuntimeError(errors[0] if errors else f"ffmpeg ended with status {result.returncode}")
    return errors
