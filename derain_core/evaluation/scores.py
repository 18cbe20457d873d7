"""The scores' names, how they are printed and how they are averaged. Imports no torch, for the command line's sake."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple, Self

Scores = dict[str, float]  # lacks what cannot be measured, such as PSNR without a reference


class Metric(NamedTuple):
    title: str
    decimals: int
    worst: Callable[[list[float]], float] | None = None  # picks a set's worst picture, where one picture says enough


METRICS = {
    "psnr": Metric("PSNR ↑", 2, min),
    "ssim": Metric("SSIM ↑", 4, min),
    "lpips": Metric("LPIPS ↓", 4, max),
    "clipiqa": Metric("CLIP-IQA ↑", 4),
    "flicker": Metric("Flicker ↓", 3),
    "flashes": Metric("Flashes removed, % ↑", 1),
    "found": Metric("Found, % ↑", 1, min),
    "harm": Metric("Harm ↓", 2, max),
    "detections": Metric("Detections kept, % ↑", 1),
    "change": Metric("Change", 3),
}
USUAL = [name for name in METRICS if name != "detections"]  # that one needs an optional extra


class Share(float):
    """A percentage that remembers of how much, so that a set's mean is the share of the whole set."""

    whole: float

    def __new__(cls, part: float, whole: float) -> Self:
        share = super().__new__(cls, 100 * part / whole)
        share.whole = whole
        return share


def mean(many: Iterable[Scores]) -> Scores:
    """Each score's mean over those that have it."""
    values: dict[str, list[float]] = {}
    for scores in many:
        for name, value in scores.items():
            values.setdefault(name, []).append(value)
    return {name: fmean(each, [getattr(value, "whole", 1) for value in each]) for name, each in values.items()}


def shown(scores: Scores, name: str) -> str:
    return f"{scores[name]:.{METRICS[name].decimals}f}" if name in scores else ""
