"""Which photo a visitor is tuning on, and which part of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.photo.settings import PhotoSettings
from derain_core.ui.desk import Visit
from derain_core.ui.engine import Area
from derain_core.ui.pictures import Region, show
from derain_core.ui.scratch import check_kept

OVERVIEW_SIDE = 480


@dataclass(frozen=True)
class Aim:
    source: Path
    centre: tuple[float, float] = (0.5, 0.5)  # of the region, as shares of the photo's size


@dataclass(frozen=True)
class Sample:
    """What is tuned on. It is cut out once, so that a slider does not wait for a large photo to be decoded."""

    aim: Aim
    path: Path
    before: str
    overview: str | None = None  # this and the rest are None if the sample is the whole photo
    overview_size: tuple[int, int] = (1, 1)
    whole: Path | None = None  # the pixels that a region was cut from: it is judged with the rest of them
    region: Area | None = None

    def whole_pixels(self, photo: Photo) -> np.ndarray:
        return np.load(self.whole) if self.whole else photo.pixels


class PhotoVisit(Visit):
    def __init__(self) -> None:
        super().__init__()
        self.sources: list[Path] = []
        self.aim: Aim | None = None
        self.sample: Sample | None = None
        self.asked: tuple[Aim, PhotoSettings] | None = None  # of the latest tuning run

    def cut_sample(self, aim: Aim) -> Sample:
        check_kept(aim.source)
        if self.sample is None or self.sample.aim != aim:
            photo, folder = read_photo(aim.source), self.files.folder("sample")
            region = Region.around(photo, aim.centre)
            before = show(region.of(photo), folder / "before.png")
            if region.is_whole:
                self.sample = Sample(aim, aim.source, before)
            else:
                outlined = region.outlined(photo, OVERVIEW_SIDE)
                overview = show(Photo(outlined), folder / "overview.jpg")
                size = outlined.shape[1], outlined.shape[0]
                np.save(whole := folder / "whole.npy", photo.pixels)
                self.sample = Sample(aim, Path(before), before, overview, size, whole, (region.rows, region.columns))
        return self.sample
