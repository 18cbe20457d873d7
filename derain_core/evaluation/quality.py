"""`derain eval`: derains each set, and scores the input and the result side by side."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import numpy as np

from derain_core import jobs, text
from derain_core.batch import progress_bar
from derain_core.errors import DerainError
from derain_core.evaluation.flicker import Flicker
from derain_core.evaluation.metrics import Judge
from derain_core.evaluation.scores import METRICS, Scores, mean, shown
from derain_core.evaluation.sets import PictureSet, Sample, spread
from derain_core.evaluation.sheet import ContactSheet
from derain_core.media.atomic import atomic_output, check_output
from derain_core.photo.settings import PhotoSettings
from derain_core.video.pipeline import VideoDerainer

SHEET_ROWS = 4  # for each set
SUMMARY, SCORES, SHEET = "summary.md", "scores.csv", "sheet.png"

Restored = tuple[Sample, np.ndarray]


@dataclass(frozen=True)
class Scored:
    name: str
    input: Scores
    result: Scores


def restored_frames(samples: Iterable[Sample], derainer: VideoDerainer) -> Iterator[Restored]:
    fed, kept = tee(samples)
    return zip(kept, (frame.pixels for frame in derainer.stream(sample.rainy for sample in fed)), strict=True)


def score(restored: Iterable[Restored], judge: Judge, clip: bool) -> Iterator[tuple[Scored, Restored]]:
    """Passes the pictures on with their scores. A clip's first frame has no flicker."""
    previous: Restored | None = None
    for sample, result in restored:
        scored = Scored(sample.name, judge(sample.rainy, sample), judge(result, sample))
        if previous and clip and "flicker" in judge.metrics:
            before, result_before = previous
            flicker = Flicker(*(each.rainy if each.clean is None else each.clean for each in (before, sample)))
            scored.input.update(flicker(before.rainy, sample.rainy))
            scored.result.update(flicker(result_before, result))
        previous = sample, result
        yield scored, previous


def evaluate(
    sets: Sequence[PictureSet],
    output: Path | None = None,
    settings: PhotoSettings | None = None,
    *,
    metrics: Collection[str] = METRICS,
    device: str | None = None,
    weights: str | Path | None = None,
    overwrite: bool = False,
) -> str:
    """Returns the table in Markdown. The folder `output` gets it too, with the CSV and the contact sheet."""
    if output:
        for name in (SUMMARY, SCORES, SHEET):
            check_output(output / name, overwrite)
    names = [name for name in METRICS if name in metrics and any(_applies(name, each) for each in sets)]
    if not names:
        raise DerainError("none of these metrics applies: psnr, ssim and lpips need references, and flicker clips")
    judge, sheet = Judge(names, device), ContactSheet()
    results: dict[str, list[Scored]] = {each.name: [] for each in sets}
    with progress_bar(True, sum(map(len, sets)), "picture") as bar:
        for each in sets:
            if each.clip:
                restored = restored_frames(each, jobs.video_derainer(device, weights))
            else:
                derainer = jobs.photo_derainer(device, weights, None)
                restored = ((sample, derainer.run(sample.rainy, settings or PhotoSettings())) for sample in each)
            on_sheet = spread(len(each), SHEET_ROWS) if output else []
            for index, (scored, pictures) in enumerate(score(restored, judge, each.clip)):
                results[each.name].append(scored)
                if index in on_sheet:
                    sheet.add(f"{each.name}/{scored.name}", *pictures)
                bar.update()
    table = _summary(results, names)
    if output:
        with atomic_output(output, overwrite, folder=True) as draft:
            (draft / SUMMARY).write_text(f"{table}\n", encoding="utf-8")
            _write_scores(draft / SCORES, results, names)
            sheet.save(draft / SHEET)
    return table


def _applies(metric: str, pictures: PictureSet) -> bool:
    return pictures.clip if metric == "flicker" else metric in ("clipiqa", "change") or pictures.reference != "none"


def _summary(results: dict[str, list[Scored]], names: list[str]) -> str:
    def row(title: str, pictures: list[Scored]) -> list[str]:
        before, after = mean(each.input for each in pictures), mean(each.result for each in pictures)
        before.pop("change", None)  # zero by definition
        cells = (" → ".join(shown(side, name) for side in (before, after) if name in side) for name in names)
        return [title, str(len(pictures)), *cells]

    header = ["Set (input → result)", "Pictures", *(METRICS[name].title for name in names)]
    return text.markdown(header, (row(*each) for each in results.items()))


def _write_scores(path: Path, results: dict[str, list[Scored]], names: list[str]) -> None:
    header = ["set", "picture", *(f"{name}_{side}" for name in names for side in ("input", "result"))]
    rows = (
        [title, each.name, *(side.get(name) for name in names for side in (each.input, each.result))]
        for title, pictures in results.items()
        for each in pictures
    )
    text.write_csv(path, header, rows)
