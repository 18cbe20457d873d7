"""Encodes frames into a file that holds only the picture, starting at time zero."""

import math
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from derain_core.media.clip import Clip, Frame
from derain_core.media.coding import Converter
from derain_core.media.containers import Container
from derain_core.media.ffmpeg import url
from derain_core.media.pixels import Orientation, to_depth

# No B-frames: they would blur the last frame's duration, and AVI cannot time them.
CODEC_OPTIONS = {
    "libx264": {"crf": "12", "preset": "superfast", "bf": "0"},
    "libx265": {"crf": "12", "preset": "superfast", "bf": "0"},
    "libvpx-vp9": {"crf": "12", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
    "libsvtav1": {"crf": "12", "preset": "10"},
    "gif": {},
}
DEEP_CODEC_MIN_SIDE = 64  # x265 refuses tiny frames, and SVT-AV1 crashes on them
GIF_CLEAR = 255  # the palette entry of transparent pixels


class Encoder:
    def __init__(self, clip: Clip, container: Container, path: Path) -> None:
        self.clip = clip
        coding = clip.coding
        # Where a rotation flag works, the picture is stored as the source stored it. Elsewhere it is stored upright.
        self.orientation = coding.orientation.inverse() if container.rotates else Orientation()
        width, height = self.orientation.size(clip.width, clip.height)
        self.converter = Converter(coding, width, height)
        self.time_base = _time_base(clip, container)
        self.start_s = self.end_s = math.nan
        self.last_tick = -1
        self.durations: dict[int | None, int] = {}  # by timestamp, of the frames still inside the codec

        codec = _codec(clip, container)
        options = dict(CODEC_OPTIONS[codec])
        if codec == "libx265":
            options["x265-params"] = ":".join(["log-level=none", *coding.hdr10])
        self.file = av.open(url(path), "w", container.muxer, container_options=_muxer_options(clip, container))
        stream = self.file.add_stream(codec, clip.rate, options, width=width, height=height, time_base=self.time_base)
        assert isinstance(stream, av.VideoStream)
        self.stream = stream
        context = stream.codec_context
        context.pix_fmt = self.pixel_format = _pixel_format(clip, codec)
        if codec == "libx265" and container.muxer != "matroska":
            context.codec_tag = "hvc1"  # Apple's players refuse the default, hev1
        context.thread_type = "AUTO"
        coding.tag(context)
        turned = coding.orientation.transpose and not container.rotates
        context.sample_aspect_ratio = 1 / coding.pixel_aspect if turned else coding.pixel_aspect
        if container.rotates:
            stream.set_display_matrix(coding.display_matrix)

    def write(self, frame: Frame) -> None:
        if self.last_tick < 0:
            self.start_s = frame.time_s
        duration_s = frame.duration_s or float(1 / self.clip.rate)
        self.end_s = frame.time_s + duration_s
        # A coarser clock, as in GIF and AVI, must still give each frame a tick of its own.
        self.last_tick = max(round((frame.time_s - self.start_s) / self.time_base), self.last_tick + 1)
        self.durations[self.last_tick] = max(round(duration_s / self.time_base), 1)
        if self.pixel_format == "pal8":
            picture = _to_palette(frame)
        else:
            pixels = self.orientation.apply(to_depth(frame.pixels, self.clip.coding.deep))
            if frame.original and self.orientation == self.clip.coding.orientation.inverse():
                picture = self.converter.to_yuv_over(frame.original, pixels, self.pixel_format)
            else:
                picture = self.converter.to_yuv(pixels, self.pixel_format)
        picture.pts, picture.time_base = self.last_tick, self.time_base
        self._encode(picture)

    def finish(self) -> None:
        self._encode(None)
        self.file.close()

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(picture):
            packet.duration = self.durations.pop(packet.pts)
            self.file.mux(packet)


def _codec(clip: Clip, container: Container) -> str:
    deep = clip.coding.deep and min(clip.width, clip.height) >= DEEP_CODEC_MIN_SIDE
    if container.muxer == "gif":
        return "gif"
    if container.muxer == "webm":  # PyAV's VP9 encoder is built for 8 bits only
        return "libsvtav1" if deep else "libvpx-vp9"
    return "libx265" if deep and container.muxer != "avi" else "libx264"  # few players decode 10-bit H.264


def _pixel_format(clip: Clip, codec: str) -> str:
    if codec not in ("libx264", "libx265"):
        return {"gif": "pal8", "libvpx-vp9": "yuv420p", "libsvtav1": "yuv420p10le"}[codec]
    chroma = "444" if clip.width % 2 or clip.height % 2 else clip.coding.chroma  # these two cannot halve an odd size
    return f"yuv{chroma}p{'10le' if clip.coding.deep else ''}"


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
