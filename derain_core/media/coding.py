"""How a clip stores its picture, and the conversions between that and upright RGB."""

import struct
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, Interpolation, VideoReformatter

from derain_core.media.codecs import Request
from derain_core.media.fields import first_field
from derain_core.media.pixels import Orientation, to_depth

BT709_MATRIX = 1
# Without these flags swscale truncates, which darkens the picture on every pass, and repeats chroma samples.
ACCURATE = (
    Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP
)
# FFmpeg's kind of packing, and whether the views are swapped, to Matroska's name.
STEREO_MODES = {(1, 0): "left_right", (1, 1): "right_left", (2, 0): "top_bottom", (2, 1): "bottom_top"}
UNWRITABLE_SIDE_DATA = {
    "SPHERICAL": "360° projection",
    "DOVI_METADATA": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "A53_CC": "closed captions",
}


@dataclass(frozen=True)
class Coding:
    """The defaults are how RGB sources are written: sRGB, in the 4:2:0 BT.709 that plays everywhere."""

    deep: bool = False  # more than 8 bits
    chroma: str = "420"
    colorspace: int = BT709_MATRIX
    color_range: int = ColorRange.MPEG
    color_primaries: int = ColorPrimaries.BT709
    color_trc: int = ColorTrc.IEC61966_2_1
    pixel_aspect: Fraction = Fraction(1)
    display_matrix: tuple[int, ...] | None = None
    hdr10: tuple[str, ...] = ()  # the mastering display and light levels, as x265 parameters
    codec: str = ""
    profile: str = ""
    pixel_format: str = ""
    rgb: bool = True
    alpha: bool = False
    first_field: str = ""  # "tff" or "bff", if it is interlaced
    stereo: str = ""
    left_behind: tuple[str, ...] = ()  # what no output holds
    request: Request = field(default_factory=Request)

    @classmethod
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream, pixel_aspect: Fraction | None) -> "Coding":
        layout = frame.format
        side_data = {kind.name: bytes(data) for kind, data in frame.side_data.items()}
        matrix = side_data.get("DISPLAYMATRIX")
        yuv = is_yuv(frame)
        chroma = "444" if layout.chroma_width(4) == 4 else "422" if layout.chroma_height(4) == 4 else "420"
        codec = stream.codec_context.codec.canonical_name
        packing = struct.unpack_from("2i", side_data.get("STEREO3D", bytes(8)))
        left_behind = [name for kind, name in UNWRITABLE_SIDE_DATA.items() if kind in side_data]
        if packing[0] and packing not in STEREO_MODES:
            left_behind.append("stereo flag")
        # Every GIF decodes with alpha, and RGB codecs pad with it.
        alpha = _has_alpha(frame) and (yuv or codec == "ffv1" or frame.to_ndarray(format="rgba")[..., 3].min() < 255)
        return cls(
            deep=layout.components[0].bits > 8,
            chroma=chroma if yuv else cls.chroma,
            colorspace=frame.colorspace if yuv else cls.colorspace,
            color_range=frame.color_range if yuv else cls.color_range,
            color_primaries=frame.color_primaries,
            color_trc=frame.color_trc,
            pixel_aspect=pixel_aspect or cls.pixel_aspect,
            display_matrix=struct.unpack("9i", matrix) if matrix else None,
            hdr10=_hdr10_parameters(side_data),
            codec=codec,
            profile=stream.codec_context.profile or "",
            pixel_format=layout.name,
            rgb=not yuv,
            alpha=bool(alpha),
            first_field=first_field(frame),
            stereo=STEREO_MODES.get(packing, ""),
            left_behind=tuple(left_behind),
        )

    @property
    def orientation(self) -> Orientation:
        return Orientation.from_display_matrix(self.display_matrix) if self.display_matrix else Orientation()

    @property
    def is_hdr(self) -> bool:
        return self.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

    @property
    def is_wide(self) -> bool:
        """Whether it would look wrong if it were taken for sRGB."""
        return self.is_hdr or self.color_primaries >= ColorPrimaries.BT2020

    def tag(self, target: av.VideoFrame | av.VideoCodecContext) -> None:
        for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(target, name, getattr(self, name))


class Converter:
    """Converts frames of one size. It keeps swscale's tables between calls, so use one per thread."""

    def __init__(self, coding: Coding, width: int, height: int) -> None:
        self.coding, self.width, self.height = coding, width, height
        self.rgb_format = "rgb48le" if coding.deep else "rgb24"
        self.rgba_format = "rgba64le" if coding.deep else "rgba"
        self.scalers: dict[tuple[str, str], VideoReformatter] = defaultdict(VideoReformatter)

    def to_rgb(self, frame: av.VideoFrame) -> np.ndarray:
        """Also scales, as a recording of a call may change its size midway."""
        return self._convert(frame, self.rgb_format, ColorRange.JPEG).to_ndarray()

    def to_alpha(self, frame: av.VideoFrame) -> np.ndarray | None:
        """None if the frame is opaque."""
        if not _has_alpha(frame):
            return None
        alpha = self._convert(frame, self.rgba_format, ColorRange.JPEG).to_ndarray()[..., 3]
        return None if to_depth(alpha, deep=False).min() == 255 else alpha.copy()

    def to_yuv(self, pixels: np.ndarray, pixel_format: str) -> av.VideoFrame:
        """`pixels` may have alpha as a fourth channel."""
        frame = av.VideoFrame.from_ndarray(pixels, self.rgb_format if pixels.shape[2] == 3 else self.rgba_format)
        self.coding.tag(frame)  # the result inherits the matrix, and is converted by it
        frame.color_range = ColorRange.JPEG
        return self._convert(frame, pixel_format, self.coding.color_range or ColorRange.MPEG)

    def to_yuv_over(self, original: av.VideoFrame, pixels: np.ndarray, pixel_format: str) -> av.VideoFrame:
        """Adds only the change in `pixels` to the original samples.

        A trip through RGB alone would blur subsampled colour, and clip what lies outside RGB's range.
        """
        result, decoded = self.to_yuv(pixels, pixel_format), self.to_rgb(original)  # again: it is large to hold on to
        before = result if np.array_equal(pixels, decoded) else self.to_yuv(decoded, pixel_format)
        stored = self._convert(original, pixel_format, result.color_range)
        bits = result.format.components[0].bits
        for new, old, base in zip(*map(_planes, (result, before, stored)), strict=True):
            new[:] = np.clip(new.astype(np.int32 if bits > 8 else np.int16) - old + base, 0, 2**bits - 1)
        return result

    def _convert(self, frame: av.VideoFrame, pixel_format: str, color_range: int) -> av.VideoFrame:
        return self.scalers[frame.format.name, pixel_format].reformat(
            frame, self.width, self.height, pixel_format, interpolation=ACCURATE, dst_color_range=color_range, threads=1
        )


def _planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Those of the colour."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    planes: tuple[Any, ...] = frame.planes  # buffers, which the stubs do not say
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in planes[:3]]


def _has_alpha(frame: av.VideoFrame) -> bool:
    return any(component.is_alpha for component in frame.format.components)


def is_yuv(frame: av.VideoFrame) -> bool:
    return not (frame.format.is_rgb or frame.format.has_palette) and len(frame.format.components) >= 3


def _hdr10_parameters(side_data: dict[str, bytes]) -> tuple[str, ...]:
    parameters = []
    if display := side_data.get("MASTERING_DISPLAY_METADATA"):
        *fractions, has_primaries, has_luminance = struct.unpack_from("22i", display)
        if has_primaries and has_luminance:
            *points, darkest, brightest = np.divide(fractions[::2], fractions[1::2])
            red, green, blue, white = (f"({x:.0f},{y:.0f})" for x, y in np.reshape(points, (4, 2)) * 50000)
            parameters.append(
                f"master-display=G{green}B{blue}R{red}WP{white}L({brightest * 1e4:.0f},{darkest * 1e4:.0f})"
            )
    if light := side_data.get("CONTENT_LIGHT_LEVEL"):
        parameters.append("max-cll={},{}".format(*struct.unpack_from("2I", light)))
    return tuple(parameters)
