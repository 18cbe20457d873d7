"""Reads a clip: a video file with its own timestamps, or a folder of frames."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from derain_core.media.clip import Clip, Frame, check_frame_size
from derain_core.media.coding import Coding, Converter, is_yuv
from derain_core.media.containers import INDEXED
from derain_core.media.faults import FileError, as_file_error, check_input, warn
from derain_core.media.ffmpeg import container_name, open_container
from derain_core.media.folders import is_folder
from derain_core.media.frame_folder import DEFAULT_FPS, frame_rate, read_frame_folder
from derain_core.media.integrity import ends_in_half_a_packet, is_cut_short, shortfall
from derain_core.media.metadata.colour import nclx_profile
from derain_core.media.packets import DAMAGED, decode, packets_from, scan
from derain_core.media.tracks import list_tracks, picture_tags

PHOTO_BRANDS = ("heic", "heix", "mif1", "avif", "crx ")  # HEIC, AVIF and Canon's RAW are MP4 files inside
SEEK_MARGIN_S = 1  # frames just after a keyframe may depend on those before it


def read_clip(path: str | Path, fps: float = DEFAULT_FPS) -> Clip:
    """Checks the clip and describes it; `.frames()` decodes. `fps` is the rate of a source that has none itself."""
    path, rate = Path(path), frame_rate(fps)
    if is_folder(path):
        return read_frame_folder(path, rate)
    check_input(path)
    try:
        container = open_container(path, rate)
    except av.FFmpegError:
        raise FileError(path, "is not an MP4, MOV, MKV, MPEG-TS or other known clip, or is cut short") from None
    with as_file_error(path, DAMAGED), container:
        stream = picture_stream(path, container)
        rate, time_base = timing(stream, rate)
        drop_last = ends_in_half_a_packet(path, container)
        ticks, drop_last = scan(path, container, stream, frame_step(rate, time_base), drop_last)
        cut_short = drop_last or is_cut_short(path, container)
        options = {"export_xmp": "1"} if container_name(container) == "mov" else {}
        with open_container(path, rate, **options) as again:
            clip = _describe(path, again, ticks, rate, drop_last)
        if cut_short:
            warn(path, shortfall(container, stream, clip.duration_s))
        return clip


@dataclass(frozen=True, eq=False, kw_only=True)
class VideoFile(Clip):
    drop_last: bool  # the last packet is incomplete

    def _decode(self) -> Generator[Frame, None, None]:
        make, found = frame_maker(self), None
        with as_file_error(self.path, DAMAGED), open_container(self.path, self.rate) as container:
            stream, step = picture_stream(self.path, container), frame_step(self.rate, self.time_base)
            if self.start_s - SEEK_MARGIN_S > self.times[0]:
                first = self.origin + int((self.start_s - SEEK_MARGIN_S) / self.time_base)
                if self.container in INDEXED:
                    container.seek(first, stream=stream)
                elif self.container == "mpegts":
                    found = packets_from(container, stream, first)
            for tick, frame, at_end in decode(container, stream, step, self.drop_last, found):
                time_s = float((tick - self.origin) * self.time_base)
                if time_s >= self.end_s:
                    break
                if time_s < self.start_s:
                    continue
                if frame.is_corrupt and not at_end:
                    raise FileError(self.path, f"is damaged at {time_s:.2f} s")
                if frame.is_corrupt:
                    warn(self.path, f"is cut short: its frame at {time_s:.2f} s is incomplete, and is left out")
                    continue
                yield make(frame, time_s)


def frame_maker(clip: Clip) -> Callable[[av.VideoFrame, float], Frame]:
    """A function of a decoded frame and its time, for one thread."""
    coding, orientation = clip.coding, clip.coding.orientation
    converter = Converter(coding, *orientation.size(clip.width, clip.height))
    tags = nclx_profile(coding.color_primaries, coding.color_trc)
    metadata = {"nclx_profile": tags} if coding.is_wide else {}  # for a folder of PNGs

    def make(frame: av.VideoFrame, time_s: float) -> Frame:
        pixels, alpha = converter.to_rgb(frame), converter.to_alpha(frame)
        return Frame(
            orientation.apply(pixels.copy()),
            None if alpha is None else orientation.apply(alpha),
            metadata=metadata,
            time_s=time_s,
            duration_s=float(frame.duration * clip.time_base),
            original=frame if is_yuv(frame) else None,
        )

    return make


def picture_stream(path: Path, container: InputContainer) -> av.VideoStream:
    if container.metadata.get("major_brand") in PHOTO_BRANDS:
        raise FileError(path, "is a photo, not a clip")
    stream = next((s for s in container.streams.video if not s.disposition & Disposition.attached_pic), None)
    if stream is None:
        raise FileError(path, "has sound but no picture" if container.streams.audio else "has no picture")
    if stream.codec_context is None:
        raise FileError(path, "uses a video codec that cannot be decoded")
    check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
    return stream


def _describe(path: Path, container: InputContainer, ticks: np.ndarray, rate: Fraction, drop_last: bool) -> VideoFile:
    stream, name = picture_stream(path, container), container_name(container)
    time_base = _fraction(stream.time_base)
    for first_tick, first, _ in decode(container, stream, frame_step(rate, time_base), drop_last):
        if name not in INDEXED:  # frames that depend on some before the file's start never appear
            ticks = ticks[ticks >= first_tick]
        facts = description(path, container, stream, first)
        break
    else:
        raise FileError(path, DAMAGED)
    # As in a player, time begins with the first sound or picture. A lead-in before zero is the sound codec's own.
    origin = min(int(ticks[0]), round(Fraction(max(container.start_time or 0, 0), av.time_base) / time_base))
    if name not in INDEXED and not container.streams.audio:
        origin = int(ticks[0])
    times = (ticks - origin) * time_base.numerator / time_base.denominator
    return VideoFile(**facts, rate=rate, time_base=time_base, times=times, origin=origin, drop_last=drop_last)


def description(path: Path, container: InputContainer, stream: av.VideoStream, first: av.VideoFrame) -> dict[str, Any]:
    """A clip's fields, but for those of time. Much shows only on a decoded frame."""
    coding = Coding.of(first, stream, _fraction(stream.sample_aspect_ratio))
    width, height = coding.orientation.size(first.width, first.height)
    return {
        "path": path,
        "width": width,
        "height": height,
        "coding": coding,
        "container": container_name(container),
        "tracks": list_tracks(container, stream),
        "tags": dict(container.metadata),
        "has_chapters": bool(container.chapters()),
        "picture_tags": picture_tags(container, stream),
    }


def timing(stream: av.VideoStream, rate: Fraction) -> tuple[Fraction, Fraction]:
    """Its rate, or `rate` if it has none, and its time base."""
    return _fraction(stream.guessed_rate) or rate, _fraction(stream.time_base)


def frame_step(rate: Fraction, time_base: Fraction) -> int:
    return max(round(1 / rate / time_base), 1)


def _fraction(ratio: av.AVRational) -> Fraction:
    """Zero if it is not set."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)
