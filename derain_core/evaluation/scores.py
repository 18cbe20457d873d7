"""The scores' names, how they are printed and how they are averaged. Imports no torch, for the command line's sake."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

Scores = dict[str, float]  # lacks what cannot be measured, such as PSNR without a reference


class Metric(NamedTuple):
    title: str
    decimals: int


METRICS = {
    "psnr": Metric("PSNR ↑", 2),
    "ssim": Metric("SSIM ↑", 4),
    "lpips": Metric("LPIPS ↓", 4),
    "clipiqa": Metric("CLIP-IQA ↑", 4),
    "flicker": Metric("Flicker ↓", 3),
    "change": Metric("Change", 3),
}


def mean(many: Iterable[Scores]) -> Scores:
    """Each score's mean over those that have it."""
    values: dict[str, list[float]] = {}
    for scores in many:
        for name, value in scores.items():
            values.setdefault(name, []).append(value)
    return {name: fmean(each) for name, each in values.items()}


def shown(scores: Scores, name: str) -> str:
    return f"{scores[name]:.{METRICS[name].decimals}f}" if name in scores else ""
