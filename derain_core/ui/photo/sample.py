"""The part of a photo that is tuned on."""

from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np

from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.ui.pictures import Region, show
from derain_core.ui.scratch import Workspace

OVERVIEW_SIDE = 480

_decoding = Lock()  # several visitors' large photos at once could exhaust the memory


@dataclass(frozen=True, eq=False)
class Sample:
    """It is cut out once, so that a slider does not wait for a large photo to be decoded."""

    source: Path
    shape: tuple[int, int]  # of the whole photo
    region: Region
    before: Path
    overview: str | None = None  # None if the sample is the whole photo
    overview_size: tuple[int, int] = (1, 1)

    @classmethod
    def cut(cls, source: Path, centre: tuple[float, float], files: Workspace, shown: "Sample | None") -> "Sample":
        """Decodes all of the photo, so a damaged one is refused before it replaces what is `shown`."""
        with _decoding:
            photo = read_photo(source)
            folder = files.folder("sample", *([shown.before.parent] if shown else []))
            region, shape = Region.around(photo, centre), (photo.pixels.shape[0], photo.pixels.shape[1])
            show(region.of(photo), before := folder / "before.png")
            if region.is_whole:
                return cls(source, shape, region, before)
            outlined = region.outlined(photo, OVERVIEW_SIDE)
            np.save(folder / "whole.npy", photo.pixels)
        overview = show(Photo(outlined), folder / "overview.jpg")
        return cls(source, shape, region, before, overview, (outlined.shape[1], outlined.shape[0]))

    @property
    def area(self) -> tuple[slice, slice]:
        return self.region.rows, self.region.columns

    def read(self) -> Photo:
        return read_photo(self.source if self.region.is_whole else self.before)

    def whole_pixels(self) -> np.ndarray:
        """A region is judged with the rest of its photo."""
        return self.read().pixels if self.region.is_whole else np.load(self.before.with_name("whole.npy"))
