"""`derain eval`: derains each set, and scores the input and the result side by side."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import numpy as np

from derain_core import jobs
from derain_core.batch import progress_bar
from derain_core.datasets.sets import PictureSet, Sample, spread
from derain_core.errors import DerainError
from derain_core.evaluation.flicker import Flicker
from derain_core.evaluation.metrics import Scorer
from derain_core.evaluation.real_rain import FLASH_GAP, flashes_removed
from derain_core.evaluation.scores import METRICS, USUAL, Scores, mean, shown
from derain_core.evaluation.sheet import ContactSheet
from derain_core.media import text
from derain_core.media.atomic import atomic_output, check_output
from derain_core.photo.settings import PhotoSettings
from derain_core.video.pipeline import VideoDerainer

SHEET_ROWS = 4  # for each set
SUMMARY, SCORES, SHEET = "summary.md", "scores.csv", "sheet.png"
CHANGES = ("flashes", "found", "harm", "change")  # zero for the input, by definition

Restored = tuple[Sample, np.ndarray]


@dataclass(frozen=True)
class Scored:
    name: str
    input: Scores
    result: Scores


def restored_frames(samples: Iterable[Sample], derainer: VideoDerainer) -> Iterator[Restored]:
    fed, kept = tee(samples)
    return zip(kept, (frame.pixels for frame in derainer.stream(sample.rainy for sample in fed)), strict=True)


def score(restored: Iterable[Restored], scorer: Scorer, clip: bool) -> Iterator[tuple[Scored, Restored]]:
    """Passes the pictures on with their scores."""
    scored = _score_each(restored, scorer, clip)
    return _with_flashes(scored) if clip and "flashes" in scorer.metrics else scored


def _with_flashes(frames: Iterator[tuple[Scored, Restored]]) -> Iterator[tuple[Scored, Restored]]:
    """A frame waits for the later one that it is compared with. Those at a clip's ends get no score."""
    waiting: deque[tuple[Scored, Restored]] = deque()
    earlier: deque[np.ndarray] = deque(maxlen=FLASH_GAP)
    for frame in frames:
        waiting.append(frame)
        if len(waiting) > FLASH_GAP:
            (scored, (sample, result)), (_, (later, _)) = waiting[0], frame
            if len(earlier) == FLASH_GAP:
                scored.result.update(flashes_removed(earlier[0], sample.rainy, later.rainy, result))
            earlier.append(sample.rainy)
            yield waiting.popleft()
    yield from waiting


def _score_each(restored: Iterable[Restored], scorer: Scorer, clip: bool) -> Iterator[tuple[Scored, Restored]]:
    """A clip's first frame has no flicker."""
    previous: Restored | None = None
    for sample, result in restored:
        scored = Scored(sample.name, scorer(sample.rainy, sample), scorer(result, sample))
        if previous and clip and "flicker" in scorer.metrics:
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
    metrics: Collection[str] = USUAL,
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
        raise DerainError(
            "none of these metrics applies: psnr, ssim, lpips and detections need references, "
            "found and harm masks, and flicker and flashes clips"
        )
    scorer, sheet = Scorer(names, device), ContactSheet()
    results: dict[str, list[Scored]] = {each.name: [] for each in sets}
    with progress_bar(True, sum(map(len, sets)), "picture") as bar:
        for each in sets:
            if each.clip:
                restored = restored_frames(each, jobs.video_derainer(device, weights))
            else:
                derainer = jobs.photo_derainer(device, weights, None)
                restored = ((sample, derainer.run(sample.rainy, settings or PhotoSettings())) for sample in each)
            on_sheet = spread(len(each), SHEET_ROWS) if output else []
            for index, (scored, pictures) in enumerate(score(restored, scorer, each.clip)):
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
    if metric in ("flicker", "flashes"):
        return pictures.clip
    if metric in ("found", "harm"):
        return pictures.masked
    return metric in ("clipiqa", "change") or pictures.reference != "none"


def _summary(results: dict[str, list[Scored]], names: list[str]) -> str:
    def row(title: str, pictures: list[Scored]) -> list[str]:
        before, after = mean(each.input for each in pictures), mean(each.result for each in pictures)

        def cell(name: str) -> str:
            sides = (after,) if name in CHANGES else (before, after)
            means = " → ".join(shown(side, name) for side in sides if name in side)
            values, worst = [each.result[name] for each in pictures if name in each.result], METRICS[name].worst
            return f"{means} (worst {shown({name: worst(values)}, name)})" if worst and len(values) > 1 else means

        return [title, str(len(pictures)), *map(cell, names)]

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
