"""The photo tab's jobs: tuning, sweeping a slider, and deraining whole photos."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import cast
from zipfile import ZipFile

import cv2
import numpy as np

from derain_core.batch import Batch
from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.media.folders import png_names
from derain_core.media.photo import Photo
from derain_core.ui.engine import Area, Engine, Stream, TooMuchWork
from derain_core.ui.photo.controls import SLIDERS
from derain_core.ui.photo.session import Export, ExportRecipe, PhotoSession, Recipe, Result, Sweep
from derain_core.ui.pictures import show
from derain_core.ui.runner import Job, busy, ended
from derain_core.ui.wording import Stopwatch, fault
from derain_core.video import plots

PLOT_EVERY = 5  # steps; drawing the energies takes a good part of a step's time
VISIBLE, FEW = 8 / 255, 0.001  # a photo counts as unchanged if a smaller share of it changes by this much
CLOSE_UP = 150, 200  # rows and columns


def tune(engine: Engine, session: PhotoSession, recipe: Recipe) -> Job:
    (sample, settings), watch, shown = recipe, Stopwatch(), session.result
    yield busy("Looking for rain…")
    folder = session.files.folder("tuning", *([shown.pixels.parent] if shown else []))
    pixels, rain_energies, content_energies, svg = sample.whole_pixels(), [], [], ""
    with closing(engine.photo_steps(pixels, settings, sample.area)) as steps:
        for step in steps:
            if step.picture is None:
                yield busy(f"Looking for rain{watch.left(step.share) or '…'}", step.share)
                continue
            is_last = settings.preset == "fast" or step.step == settings.steps
            if step.step:
                rain_energies.append(step.rain_energy)
                content_energies.append(step.content_energy)
                if is_last or step.step % PLOT_EVERY == 0:
                    svg = plots.to_svg(plots.energy_figure(rain_energies, content_energies))
            if is_last:
                done = "done" if sample.region.is_whole else "the region is done,"
                status = ended(f"{sample.source.name}: {done} in {watch.elapsed()}.")
            elif step.step:
                status = busy(f"Refining: step {step.step} of {settings.steps}{watch.left(step.share)}", step.share)
            else:
                waiting = "Refining" if engine.has_image_encoder() else "Downloading CLIP, once: 408 MB"
                status = busy(f"The fast result is in. {waiting}…", step.share)
            np.save(path := folder / f"{step.step}.npy", step.picture)
            unchanged = is_last and is_unchanged(pixels[sample.area], step.picture)
            yield status | {"result": Result(recipe, path, step.step, is_last, unchanged, svg)}
            (folder / f"{step.step - 1}.npy").unlink(missing_ok=True)


def is_unchanged(before: np.ndarray, after: np.ndarray) -> bool:
    return bool((cv2.absdiff(before, after) > VISIBLE * np.iinfo(before.dtype).max).mean() < FEW)


def sweep(engine: Engine, session: PhotoSession, recipe: Recipe, name: str) -> Job:
    (sample, settings), spec, watch = recipe, SLIDERS[name], Stopwatch()
    pixels, results = sample.whole_pixels(), []
    captions = [f"{spec.symbol} = {value:g}" for value in spec.sweep]
    for index, value in enumerate(spec.sweep):
        varied = replace(settings, **{name: value})  # type: ignore[arg-type]
        with closing(engine.photo_steps(pixels, varied, sample.area)) as steps:
            for step in steps:
                share = (index + step.share) / len(spec.sweep)
                yield busy(f"Sweeping: {captions[index]}{watch.left(share)}", share)
        results.append(cast(np.ndarray, step.picture))  # the last step always has one
    photo, area, folder = sample.read(), most_different(results), session.files.folder("sweep")
    close_ups, rains = [], []
    for index, (result, caption) in enumerate(zip(results, captions, strict=True)):
        close_up = Photo(result[area].copy(), metadata=photo.metadata)
        close_ups.append((show(close_up, folder / f"{index}.png"), caption))
        rain = Photo(plots.removed_rain(photo.pixels[area], result[area]))
        rains.append((show(rain, folder / f"{index}.jpg"), f"Rain, {caption}"))
    yield ended(f"Swept {spec.symbol} in {watch.elapsed()}.") | {"sweep": Sweep(recipe, name, (*close_ups, *rains))}


def most_different(pictures: list[np.ndarray]) -> Area:
    spread = np.ptp(pictures, axis=0).sum(2, dtype=np.float32)
    rows, columns = np.minimum(CLOSE_UP, spread.shape).tolist()
    sums = cv2.blur(spread, (columns, rows), anchor=(0, 0))
    left, top = cv2.minMaxLoc(sums[: len(sums) - rows + 1, : sums.shape[1] - columns + 1])[3]
    return slice(top, top + rows), slice(left, left + columns)


def export(engine: Engine, session: PhotoSession, recipe: ExportRecipe) -> Job:
    """Goes on past a bad file, and lists those at the end. Whatever fault ends it, finished photos are offered."""
    (sources, settings, strokes), watch, earlier = recipe, Stopwatch(), session.export
    folder = session.files.folder("export", *([earlier.path.parent] if earlier else []))
    names = png_names([Path(f"{source.stem}_derained{source.suffix}") for source in sources])
    batch, fatal = Batch({source: folder / name for source, name in zip(sources, names, strict=True)}), []

    def restore(source: Path, output: Path) -> Stream[float]:
        try:
            yield from engine.restore_photo(source, output, settings, strokes.get(source, ()))
        except TooMuchWork as error:
            raise FileError(source, str(error)) from error

    try:
        with closing(batch.steps(restore)) as steps:
            for source, share in steps:
                yield busy(f"Deraining {source.name}{watch.left(share) or '…'}", share)
    except DerainError as error:  # such as a spent quota, which the other photos would meet too
        fatal.append(error)
    outputs, faults = batch.written, tuple(map(fault, [*batch.failures, *fatal]))
    if not outputs:
        yield ended("\n".join(faults), "fault")
        return
    path = _zipped(outputs, folder / "derained.zip") if len(sources) > 1 else outputs[0]
    summary = f"{len(outputs)} of {len(sources)} photos" if len(sources) > 1 else f"{sources[0].name}: whole photo"
    yield ended(f"{summary} done in {watch.elapsed()}.") | {"export": Export(recipe, path, len(outputs), faults)}


def _zipped(files: list[Path], path: Path) -> Path:
    with ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, file.name)
    return path
