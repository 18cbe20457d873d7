"""What a visitor has asked of the photo tab, and the results, each with what made it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from derain_core.media.photo import Photo
from derain_core.media.photo_writer import write_photo
from derain_core.photo.retouch import retouch
from derain_core.photo.settings import PhotoSettings
from derain_core.ui.brush import Strokes, masks, tinted, write_masks
from derain_core.ui.photo.sample import Sample
from derain_core.ui.pictures import show
from derain_core.ui.session import Session
from derain_core.ui.wording import photo_name
from derain_core.video import plots


class Recipe(NamedTuple):
    sample: Sample
    settings: PhotoSettings


@dataclass(frozen=True)
class Result:
    """The networks' picture of a sample, before any stroke."""

    recipe: Recipe
    pixels: Path
    step: int
    is_finished: bool
    is_unchanged: bool  # all but a few pixels
    energies: str  # as SVG, or empty


@dataclass(frozen=True)
class Sweep:
    recipe: Recipe
    name: str  # of the setting that varies
    tiles: tuple[tuple[str, str], ...]  # picture and caption

    def fits(self, recipe: Recipe | None) -> bool:
        """Applying one of its own values does not outdate it."""
        own = {self.name: getattr(self.recipe.settings, self.name)}
        return recipe is not None and Recipe(recipe.sample, replace(recipe.settings, **own)) == self.recipe


class ExportRecipe(NamedTuple):
    sources: tuple[Path, ...]
    settings: PhotoSettings
    strokes: dict[Path, Strokes]


@dataclass(frozen=True)
class Export:
    recipe: ExportRecipe
    path: Path
    count: int
    faults: tuple[str, ...]


@dataclass(frozen=True)
class Pictures:
    """The files that a result and the strokes on it make."""

    before: str
    after: str
    rain: str | None
    masks: dict[str, Path]
    download: Path | None


class PhotoSession(Session):
    def __init__(self) -> None:
        super().__init__()
        self.settings = PhotoSettings()
        self.ticket = ""  # of a click on Download, for the current recipe
        self.clear()

    def clear(self) -> None:
        self.sources: tuple[Path, ...] = ()
        self.strokes: dict[Path, Strokes] = {}
        self.sample: Sample | None = None
        self.result: Result | None = None
        self.sweep: Sweep | None = None
        self.export: Export | None = None
        self._pictures: tuple[object, Pictures] | None = None

    @property
    def recipe(self) -> Recipe | None:
        """What the controls ask for."""
        return Recipe(self.sample, self.settings) if self.sample else None

    @property
    def export_recipe(self) -> ExportRecipe:
        painted = {source: each for source, each in self.strokes.items() if each}
        return ExportRecipe(self.sources, self.settings, painted)

    @property
    def is_up_to_date(self) -> bool:
        return self.result is not None and self.result.is_finished and self.result.recipe == self.recipe

    @property
    def sample_strokes(self) -> Strokes:
        return self.strokes.get(self.sample.source, ()) if self.sample else ()

    def pictures(self) -> Pictures | None:
        """Made when they are first drawn. They need no network, so a stroke never waits in the queue."""
        if self.sample is None:
            return None
        key = self.sample, self.result, self.sample_strokes
        if self._pictures is None or self._pictures[0] != key:
            self._pictures = key, _paint(*key, self.files.folder("pictures"))
        return self._pictures[1]


def _paint(sample: Sample, result: Result | None, strokes: Strokes, folder: Path) -> Pictures:
    photo, before, whole_masks = sample.read(), str(sample.before), masks(strokes, *sample.shape)
    seen = {tool: mask[sample.area] for tool, mask in whole_masks.items()}
    if strokes:
        before = show(replace(photo, pixels=tinted(photo.pixels, seen)), folder / "marked.png")  # page.js knows it
    mask_files = write_masks(whole_masks, sample.source, folder)
    if result is None:
        return Pictures(before, str(sample.before), None, mask_files, None)
    after, download = replace(photo, pixels=np.load(result.pixels)), None
    retouch(after.pixels, photo.pixels, **seen)
    if result.is_finished and sample.region.is_whole:
        write_photo(after, download := folder / photo_name(sample.source))
    rain = show(Photo(plots.removed_rain(photo.pixels, after.pixels)), folder / "rain.jpg")
    return Pictures(before, show(after, folder / "after.png"), rain, mask_files, download)
