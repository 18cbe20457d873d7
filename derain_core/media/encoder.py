"""Encodes the picture of a clip."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange
from PIL import Image

from derain_core.media.clip import Clip, Frame
from derain_core.media.coding import Converter
from derain_core.media.containers import Container
from derain_core.media.encoding import Encoding
from derain_core.media.ffmpeg import url
from derain_core.media.fields import FIELD_ORDERS, flagged
from derain_core.media.packets import Packet
from derain_core.media.pixels import Orientation, to_depth

RGB_MATRIX = 0
GIF_CLEAR = 255  # the palette entry of transparent pixels


class Clock:
    """Gives frames their timestamps, in order. The first is at zero, unless `start_s` says what is."""

    def __init__(self, clip: Clip, container: Container, start_s: float = math.nan) -> None:
        self.time_base, self._usual_s = _time_base(clip, container), float(1 / clip.rate)
        self.start_s, self.end_s = start_s, math.nan
        self.last_tick = -1

    def place(self, time_s: float, duration_s: float) -> tuple[int, int]:
        """The next frame's timestamp and duration."""
        if math.isnan(self.start_s):
            self.start_s = time_s
        duration_s = duration_s or self._usual_s
        self.end_s = time_s + duration_s
        # A coarser clock, as in GIF and AVI, must still give each frame a tick of its own.
        self.last_tick = max(round((time_s - self.start_s) / self.time_base), self.last_tick + 1)
        return self.last_tick, max(round(duration_s / self.time_base), 1)


class Encoder:
    """Adds the picture's stream to `file`."""

    def __init__(
        self, clip: Clip, container: Container, encoding: Encoding, file: OutputContainer, clock: Clock
    ) -> None:
        self.clip, self.encoding, self.clock = clip, encoding, clock
        coding = clip.coding
        # Where a rotation flag works, the picture is stored as the source stored it. Elsewhere it is stored upright.
        self.orientation = coding.orientation.inverse() if container.rotates else Orientation()
        width, height = self.orientation.size(clip.width, clip.height)
        self.converter = Converter(coding, width, height)
        self.durations: dict[int | None, int] = {}  # by timestamp, of the frames still inside the codec

        codec, options = encoding.codec.encoder, encoding.options
        stream = file.add_stream(codec, clip.rate, options, width=width, height=height, time_base=clock.time_base)
        assert isinstance(stream, av.VideoStream)
        self.stream = stream
        context = stream.codec_context
        context.pix_fmt = self.pixel_format = encoding.pixel_format
        if codec == "libx265" and container.muxer != "matroska":
            context.codec_tag = "hvc1"  # Apple's players refuse the default, hev1
        context.thread_type = "AUTO"
        coding.tag(context)
        if av.VideoFormat(self.pixel_format).is_rgb:
            context.colorspace, context.color_range = RGB_MATRIX, ColorRange.JPEG
        if encoding.fields:
            context.field_order = FIELD_ORDERS[coding.first_field]
        turned = coding.orientation.transpose and not container.rotates
        context.sample_aspect_ratio = 1 / coding.pixel_aspect if turned else coding.pixel_aspect
        if container.rotates:
            stream.set_display_matrix(coding.display_matrix)

    def encode(self, frame: Frame | None) -> list[Packet]:
        """The packets that are ready. None ends the clip, and gives the rest."""
        packets = self.stream.encode(None if frame is None else self._picture(frame))
        for packet in packets:
            packet.duration = self.durations.pop(packet.pts)
        return packets

    def _picture(self, frame: Frame) -> av.VideoFrame:
        tick, duration = self.clock.place(frame.time_s, frame.duration_s)
        self.durations[tick] = duration
        if self.pixel_format == "pal8":
            picture = _to_palette(frame)
        else:
            pixels = to_depth(frame.pixels, self.clip.coding.deep)
            if self.encoding.alpha and frame.alpha is not None:
                pixels = np.dstack([pixels, to_depth(frame.alpha, self.clip.coding.deep)])
            pixels = self.orientation.apply(pixels)
            if frame.original and self.orientation == self.clip.coding.orientation.inverse():
                picture = self.converter.to_yuv_over(frame.original, pixels, self.pixel_format)
            else:
                picture = self.converter.to_yuv(pixels, self.pixel_format)
        if self.encoding.fields:
            picture = flagged(picture, self.clip.coding.first_field)
        picture.pts, picture.time_base = tick, self.clock.time_base
        return picture


@contextmanager
def picture_file(clip: Clip, container: Container, path: Path) -> Iterator[OutputContainer]:
    """A file for the picture alone. Close it within the block, to hear of a failure."""
    file = av.open(url(path), "w", container.muxer, container_options=_muxer_options(clip, container))
    try:
        yield file
    finally:
        with suppress(av.FFmpegError):  # on a full disk, closing fails too and would hide the first error
            file.close()


def _time_base(clip: Clip, container: Container) -> Fraction:
    if container.muxer == "gif":
        return Fraction(1, 100)
    if container.muxer == "avi" and clip.container != "avi":  # an AVI stores a chunk for every tick
        return 1 / clip.rate
    return clip.time_base


def _muxer_options(clip: Clip, container: Container) -> dict[str, str]:
    if container.muxer != "gif" or clip.container != "gif":
        return {}
    with Image.open(clip.path, formats=["GIF"]) as gif:
        return {"loop": str(gif.info.get("loop", -1))}


def _to_palette(frame: Frame) -> av.VideoFrame:
    image = Image.fromarray(to_depth(frame.pixels, deep=False)).quantize(GIF_CLEAR)
    indices = np.array(image)
    colours = np.reshape(image.getpalette() or [], (-1, 3))[:GIF_CLEAR]
    palette = np.full((256, 4), 255, np.uint8)  # ARGB
    palette[: len(colours), 1:] = colours
    palette[GIF_CLEAR, 0] = 0
    if frame.alpha is not None:
        indices[to_depth(frame.alpha, deep=False) < 128] = GIF_CLEAR
    return av.VideoFrame.from_ndarray((indices, palette), "pal8")  # type: ignore[arg-type]
