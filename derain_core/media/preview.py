"""A copy of a clip that every browser plays: 8-bit 4:2:0 H.264 and AAC in MP4, upright, with square pixels."""

from pathlib import Path

from derain_core.media.atomic import atomic_output
from derain_core.media.clip import Clip
from derain_core.media.containers import INDEXED
from derain_core.media.faults import as_file_error
from derain_core.media.ffmpeg import input_arguments, run_ffmpeg, url

MAX_PREVIEW_SIDE = 1920
TONE_MAP = (
    "setparams=color_primaries=bt2020:colorspace=bt2020nc,"  # as HDR prescribes; zscale fails if a file omits them
    "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,"  # 203 nits is HDR's reference white
    "tonemap=mobius:desat=0,zscale=t=bt709:m=bt709:r=tv"  # linear through the mid-tones, rolled off above
)


def write_preview(clip: Clip, path: str | Path, overwrite: bool = False) -> None:
    """`clip` is a video file, whole or trimmed."""
    path = Path(path)
    width, height = _preview_size(clip)
    filters = [f"scale={width}:{height}", TONE_MAP] if clip.coding.is_hdr else []
    filters += [f"scale={width}:{height}:out_color_matrix=bt709:out_range=tv", "setsar=1", "format=yuv420p"]
    before, after = _cut_arguments(clip) if clip.is_trimmed else ([], [])
    sound = [f"0:{track.stream}" for track in clip.tracks if track.kind == "audio"]
    with as_file_error(path, "cannot be written"), atomic_output(path, overwrite, clip.path) as draft:
        run_ffmpeg(
            *(*before, *input_arguments(clip.path), *after),
            *("-map", "0:V:0", "-vf", ",".join(filters), "-fps_mode", "passthrough", "-enc_time_base:v", "demux"),
            *("-codec:v", "libx264", "-preset", "veryfast", "-crf", "18", "-bf", "0"),
            *(("-map", sound[0], "-codec:a", "aac", "-ac", "2") if sound else ()),
            *("-movflags", "+faststart", "-f", "mp4", url(draft)),
        )


def _cut_arguments(clip: Clip) -> tuple[list[str], list[str]]:
    """Those of the input and of the output. A file without an index is decoded from its start."""
    start_s, length = clip.times[clip.span.start], ["-t", f"{clip.duration_s:.6f}"]
    if clip.container in INDEXED:
        return ["-seek_timestamp", "1", "-ss", f"{clip.origin_s + start_s:.6f}", *length], []
    return [], ["-ss", f"{start_s:.6f}", *length]


def _preview_size(clip: Clip) -> tuple[int, int]:
    width, height = clip.shown_size
    scale = min(1, MAX_PREVIEW_SIDE / max(width, height))
    return max(2, 2 * round(width * scale / 2)), max(2, 2 * round(height * scale / 2))
