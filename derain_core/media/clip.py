"""What readers and writers know of a clip, whether it is a file or a folder of frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Self

import av
import numpy as np

from derain_core.media.codecs import Request
from derain_core.media.coding import Coding
from derain_core.media.faults import FileError
from derain_core.media.folders import frame_name
from derain_core.media.overlap import read_ahead
from derain_core.media.photo import Photo

MAX_FRAME_PIXELS = 36_000_000  # above 8K video, 8192×4320


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame(Photo):
    time_s: float
    duration_s: float = 0  # 0 if unknown
    name: str | None = None  # its file in a folder of PNGs, if not its number
    original: av.VideoFrame | None = None  # as decoded, in YUV, so that a writer can keep exactly what is unchanged


class Track(NamedTuple):
    """A stream beside the picture."""

    stream: int
    kind: str  # "audio", "subtitle", "video", "cover", "data", "attachment" or "unreadable"
    codec: str
    title: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip(ABC):
    path: Path
    width: int  # upright, as the frames are yielded
    height: int
    rate: Fraction  # frames a second; nominal if the rate varies
    time_base: Fraction  # every timestamp is a whole number of these seconds
    times: np.ndarray  # when each frame appears, then when the last one ends, from the start of the file
    origin: int = 0  # the file's own timestamp at that start
    coding: Coding
    container: str | None = None  # FFmpeg's name for it; None for a folder
    tracks: tuple[Track, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    picture_tags: dict[str, str] = field(default_factory=dict)  # its title, language and timecode
    has_chapters: bool = False
    has_profile: bool = False  # its frames have an ICC profile other than sRGB
    start_s: float = -math.inf
    end_s: float = math.inf

    def __post_init__(self) -> None:
        check_frame_size(self.path, self.width, self.height)

    def trimmed(self, start_s: float | None = None, end_s: float | None = None) -> Self:
        """The part whose frames appear from `start_s` until before `end_s`. A writer cuts the sound to match."""
        clip = replace(self, start_s=start_s or -math.inf, end_s=math.inf if end_s is None else end_s)
        if clip.frame_count < 1:
            raise FileError(self.path, f"has no frames from {start_s or 0:g} s to {clip.end_s:g} s")
        return clip if clip.is_trimmed else replace(self, start_s=-math.inf, end_s=math.inf)

    def part(self, first: int, stop: int | None = None) -> Self:
        """The frames from `first` until before `stop`, counted within the trim, and as far as it has them."""
        times, has_end = self.times[self.span], stop is not None and stop < self.frame_count
        start_s = float(times[first]) if first > 0 else self.start_s
        return replace(self, start_s=start_s, end_s=float(times[stop]) if has_end else self.end_s)

    def stored_as(self, request: Request) -> Self:
        """The same clip, for a writer to store as `request` says."""
        request.check()
        return replace(self, coding=replace(self.coding, request=request))

    @property
    def origin_s(self) -> float:
        return float(self.origin * self.time_base)

    @property
    def files(self) -> list[Path]:
        """All that it is read from."""
        return [self.path]

    @property
    def frame_names(self) -> list[str]:
        """The files of its result as a folder of PNGs."""
        return [frame_name(index) for index in range(self.frame_count)]

    @property
    def span(self) -> slice:
        """The frames within the trim."""
        first, stop = np.searchsorted(self.times[:-1], [self.start_s, self.end_s]).tolist()
        return slice(first, stop)

    @property
    def frame_count(self) -> int:
        return self.span.stop - self.span.start

    @property
    def duration_s(self) -> float:
        return float(self.times[self.span.stop] - self.times[self.span.start])

    @property
    def shown_size(self) -> tuple[float, float]:
        """The upright size in square pixels."""
        width, height = self.coding.orientation.size(self.width, self.height)
        width_shown = float(width * self.coding.pixel_aspect)
        return (height, width_shown) if self.coding.orientation.transpose else (width_shown, height)

    @property
    def is_trimmed(self) -> bool:
        return self.frame_count < len(self.times) - 1

    def frames(self) -> Generator[Frame, None, None]:
        """Every frame in order, of one size and dtype, decoded a few ahead in a thread."""
        return read_ahead(self._decode())

    @abstractmethod
    def _decode(self) -> Generator[Frame, None, None]: ...


def check_frame_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise FileError(path, f"is {width}×{height}, over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels a frame")
