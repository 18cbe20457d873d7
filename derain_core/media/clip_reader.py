"""Reads a clip: a video file with its own timestamps, or a folder of frames."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from derain_core.media.clip import Clip, Frame, Track, check_frame_size
from derain_core.media.coding import Coding, Converter, Original, is_yuv
from derain_core.media.faults import FileError, blame, check_input
from derain_core.media.ffmpeg import open_container
from derain_core.media.frame_folder import DEFAULT_FPS, read_frame_folder
from derain_core.media.integrity import is_whole

DAMAGED = "is damaged or cut short"
PHOTO_BRANDS = ("heic", "heix", "mif1", "avif")  # HEIC and AVIF photos are MP4 files inside
SEEK_MARGIN_S = 1  # frames just after a keyframe may depend on those before it


def read_clip(path: str | Path, fps: float = DEFAULT_FPS) -> Clip:
    """Checks the clip and describes it; `.frames()` decodes. `fps` is the rate of a folder, which has none itself."""
    path = Path(path)
    if path.is_dir():
        return read_frame_folder(path, fps)
    check_input(path)
    try:
        container = open_container(path)
    except av.FFmpegError:
        raise FileError(path, "is not an MP4, MOV, MKV, WebM, AVI or GIF clip, or is cut short") from None
    with blame(path, DAMAGED):
        with container:
            index = _picture_stream(path, container).index
            times = _scan(path, container, container.streams[index])
        with open_container(path) as container:
            return _describe(path, container, times)


@dataclass(frozen=True, eq=False, kw_only=True)
class VideoFile(Clip):
    def _decode(self) -> Generator[Frame, None, None]:
        orientation = self.coding.orientation
        converter = Converter(self.coding, *orientation.size(self.width, self.height))
        with blame(self.path, DAMAGED), open_container(self.path) as container:
            stream = _picture_stream(self.path, container)
            if self.start_s - SEEK_MARGIN_S > self.times[0] and self.container != "gif":  # a GIF has no keyframes
                container.seek(int((self.start_s - SEEK_MARGIN_S) / self.time_base), stream=stream)
            for time_s, frame in self._timed(container.demux(stream), stream.codec_context.reorder_depth):
                if time_s >= self.end_s:
                    break
                if time_s < self.start_s:
                    continue
                if frame.is_corrupt:
                    raise FileError(self.path, f"is damaged at {time_s:.2f} s")
                pixels = converter.to_rgb(frame)
                yield Frame(
                    orientation.apply(pixels.copy()),
                    _gif_alpha(frame) if self.container == "gif" else None,
                    time_s=time_s,
                    duration_s=float(frame.duration * self.time_base),
                    original=Original(frame, pixels) if is_yuv(frame) else None,
                )

    def _timed(
        self, packets: Iterator["av.Packet[av.VideoStream]"], depth: int
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """Frames with times that always rise, though recorders repeat some and omit others."""
        # An AVI times only its packets. A frame takes the oldest time still inside the decoder, `depth` frames deep.
        slots: deque[int | None] = deque(maxlen=depth + 1)
        earliest, expected = -math.inf, 0
        for packet in packets:
            if packet.size and self.container == "avi":
                slots.append(packet.dts)
            for frame in packet.decode():
                stamp = slots.popleft() if slots else frame.best_effort_timestamp
                tick = int(max(expected if stamp is None else stamp, earliest))
                earliest, expected = tick + 1, tick + frame.duration
                yield float(tick * self.time_base), frame


def _gif_alpha(frame: av.VideoFrame) -> np.ndarray | None:
    alpha = frame.to_ndarray(format="bgra")[..., 3].copy()
    return None if alpha.all() else alpha


def _picture_stream(path: Path, container: InputContainer) -> av.VideoStream:
    if container.metadata.get("major_brand") in PHOTO_BRANDS:
        raise FileError(path, "is a photo, not a clip")
    stream = next((s for s in container.streams.video if not s.disposition & Disposition.attached_pic), None)
    if stream is None:
        raise FileError(path, "has sound but no picture" if container.streams.audio else "has no picture")
    if stream.codec_context is None:
        raise FileError(path, "uses a video codec that cannot be decoded")
    check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
    return stream


def _scan(path: Path, container: InputContainer, stream: av.stream.Stream) -> np.ndarray:
    """The frames' times, from a pass over the packets. Headers may lack the count, or promise more than is there."""
    ticks, end = [], 0
    for packet in container.demux(stream):
        if packet.is_corrupt:
            raise FileError(path, DAMAGED)
        if packet.size and not packet.is_discard:
            ticks.append((packet.dts or 0) if packet.pts is None or container.format.name == "avi" else packet.pts)
            end = max(end, ticks[-1] + (packet.duration or 1))
    if not (ticks and stream.time_base and is_whole(path, container)):
        raise FileError(path, DAMAGED)
    return np.array([*sorted(ticks), end]) * stream.time_base.numerator / stream.time_base.denominator


def _describe(path: Path, container: InputContainer, times: np.ndarray) -> VideoFile:
    stream = _picture_stream(path, container)
    first = next(container.decode(stream), None)  # rotation and HDR metadata show only on a decoded frame
    if first is None:
        raise FileError(path, DAMAGED)
    coding = Coding.of(first, _fraction(stream.sample_aspect_ratio))
    width, height = coding.orientation.size(first.width, first.height)
    others = (*container.streams.audio, *container.streams.subtitles)
    return VideoFile(
        path=path,
        width=width,
        height=height,
        rate=_fraction(stream.guessed_rate) or Fraction(DEFAULT_FPS),
        time_base=_fraction(stream.time_base),
        times=times,
        coding=coding,
        container=container.format.name.partition(",")[0],
        # A track with no decoder, such as an iPhone's spatial sound, cannot be muxed either.
        tracks=tuple(Track(s.index, s.type, s.codec_context.codec.canonical_name) for s in others if s.codec_context),
        tags=dict(container.metadata),
    )


def _fraction(ratio: av.AVRational) -> Fraction:
    """Zero if it is not set."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)
