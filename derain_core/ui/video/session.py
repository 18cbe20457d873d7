"""What a visitor has asked of the video tab, and the results, each with what made it."""

import math
from dataclasses import dataclass
from pathlib import Path

from derain_core.media.clip import Clip
from derain_core.ui.brush import Strokes
from derain_core.ui.session import Session


@dataclass(frozen=True)
class Recipe:
    clip: Clip
    start: float
    end: float
    strength: float = 1
    strokes: Strokes = ()

    @property
    def part(self) -> Clip:
        return self.clip.trimmed(self.start, self.end)

    def describe(self) -> str:
        extent = f"{self.start:g} to {self.end:g} s" if self.part.is_trimmed else "Untrimmed"
        return (
            f"{self.clip.path.name} · {extent}, strength {self.strength:g}{', with a Keep area' * bool(self.strokes)}"
        )


@dataclass(frozen=True)
class Stills:
    """Pictures of a recipe, for its controls."""

    first: str
    last: str
    keep: str
    mask: Path | None


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    part: Clip  # less than the recipe's, in a preview
    output: Path
    archive: Path  # of the report

    @property
    def is_preview(self) -> bool:
        return self.part.frame_count < self.recipe.part.frame_count

    @property
    def folder(self) -> Path:
        return self.output.parent


@dataclass(frozen=True)
class Pick:
    """A frame of a run, perhaps with a point in it."""

    run: Run
    index: int
    point: tuple[int, int] | None
    frame: str
    roll: str
    figures: dict[str, str]  # as SVG


@dataclass(frozen=True)
class Maps:
    pick: Pick
    svg: str
    png: Path


class VideoSession(Session):
    def __init__(self) -> None:
        super().__init__()
        self.clear()

    def clear(self) -> None:
        self.recipe: Recipe | None = None  # what the controls ask for
        self.stills: Stills | None = None
        self.pick: Pick | None = None  # its run is the one on show
        self.finished: Run | None = None  # the latest that was no preview
        self.maps: Maps | None = None


def extent(clip: Clip) -> tuple[float, float]:
    """The range of the trim's sliders."""
    return math.floor(clip.times[0] * 100) / 100, math.ceil(clip.times[-1] * 100) / 100
