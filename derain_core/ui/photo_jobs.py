"""The photo tab's jobs: tuning, sweeping a slider, and deraining whole photos."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast
from zipfile import ZipFile

import gradio as gr
import numpy as np

from derain_core import plots
from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.media.folders import png_names
from derain_core.media.photo import Photo
from derain_core.media.photo_reader import read_photo
from derain_core.media.photo_writer import write_photo
from derain_core.photo.settings import PhotoSettings
from derain_core.ui import widgets
from derain_core.ui.desk import Job, Updates
from derain_core.ui.engine import Engine, TooMuchWork
from derain_core.ui.photo_controls import DIALS
from derain_core.ui.photo_view import PhotoView
from derain_core.ui.photo_visit import Aim, PhotoVisit
from derain_core.ui.pictures import show
from derain_core.ui.wording import Stopwatch, fault, photo_command, photo_name

PLOT_EVERY = 5  # steps; drawing the energies takes a good part of a step's time


@dataclass
class PhotoJobs:
    engine: Engine
    view: PhotoView
    clip_is_loaded: bool = False

    def tune(self, visit: PhotoVisit, aim: Aim, settings: PhotoSettings) -> Job:
        view, desk, watch = self.view, self.view.desk, Stopwatch()
        yield desk.busy("Looking for rain…")
        sample, folder = visit.cut_sample(aim), visit.files.folder("tuning")
        photo, is_region = read_photo(sample.path), sample.overview is not None
        updates: Updates = {
            view.overview: sample.overview,
            view.region_panel: gr.Column(visible=is_region),
            view.export: _export_button(len(visit.sources), is_region),
            view.details: gr.Column(visible=True),
            view.command: photo_command(aim.source, settings),
            view.energies: widgets.note("These come with the guided steps.", "placeholder"),
        }
        rain_energies, content_energies = [], []
        with closing(self.engine.photo_steps(sample.whole_pixels(photo), settings, sample.region)) as steps:
            for step in steps:
                if step.picture is None:
                    yield desk.busy(f"Looking for rain{watch.left(step.share) or '…'}", step.share)
                    continue
                result, share = replace(photo, pixels=step.picture), step.share
                rain = Photo(plots.removed_rain(photo.pixels, step.picture))
                updates[view.comparison] = sample.before, show(result, folder / f"{step.step}.png")
                updates[view.rain] = show(rain, folder / f"{step.step}.jpg")
                if not step.step:
                    waiting = "Refining" if self.clip_is_loaded else "Loading CLIP, a one-time download of 408 MB"
                    text = f"The fast result is in. {waiting}…"
                else:
                    self.clip_is_loaded = True
                    rain_energies.append(step.rain_energy)
                    content_energies.append(step.content_energy)
                    text = f"Refining: step {step.step} of {settings.steps}{watch.left(share)}"
                    if share == 1 or len(rain_energies) % PLOT_EVERY == 0:
                        svg = plots.to_svg(plots.energy_figure(rain_energies, content_energies))
                        updates[view.energies] = widgets.figure(svg, "Rain and content energy at each step")
                if share < 1:
                    yield updates | desk.busy(text, share)
                    updates = {}
        if is_region:
            yield updates | desk.ended(f"{aim.source.name}: the region is done, in {watch.elapsed()}.")
            return
        write_photo(result, output := folder / photo_name(aim.source))
        updates[view.download] = _download(output)
        yield updates | desk.ended(f"{aim.source.name}: done in {watch.elapsed()}.")

    def sweep(self, visit: PhotoVisit, aim: Aim, settings: PhotoSettings, name: str) -> Job:
        desk, dial, watch = self.view.desk, DIALS[name], Stopwatch()
        sample = visit.cut_sample(aim)
        photo, folder = read_photo(sample.path), visit.files.folder("sweep")
        shown: list[tuple[str, str]] = []
        for index, value in enumerate(dial.sweep):
            caption = f"{dial.symbol} = {value:g}"
            varied = replace(settings, **{name: value})  # type: ignore[arg-type]
            with closing(self.engine.photo_steps(sample.whole_pixels(photo), varied, sample.region)) as steps:
                for step in steps:
                    share = (index + step.share) / len(dial.sweep)
                    text = f"Sweeping: {caption}{watch.left(share)}"
                    yield desk.busy(text, share)
            picture = cast(np.ndarray, step.picture)  # the last step always has one
            rain = Photo(plots.removed_rain(photo.pixels, picture))
            # The results fill the first row, and their rain the second.
            shown.insert(index, (show(replace(photo, pixels=picture), folder / f"{index}.png"), caption))
            shown.append((show(rain, folder / f"{index}.jpg"), f"Rain, {caption}"))
            yield {self.view.sweep: gr.Gallery(shown if share == 1 else shown[: index + 1], visible=True)}
        yield desk.ended(f"Swept {dial.symbol} in {watch.elapsed()}.")

    def export(self, visit: PhotoVisit, sources: list[Path], settings: PhotoSettings) -> Job:
        """Goes on past a bad file, and lists those at the end. Whatever ends it early, finished photos are offered."""
        desk, watch, folder = self.view.desk, Stopwatch(), visit.files.folder("export")
        names = png_names([Path(f"{source.stem}_derained{source.suffix}") for source in sources])
        outputs, faults = [], []
        for index, (source, name) in enumerate(zip(sources, names, strict=True)):
            yield desk.busy(f"Deraining {source.name}…", index / len(sources))
            try:
                with closing(self.engine.restore_photo(source, folder / name, settings)) as shares:
                    for done in shares:
                        share = (index + done) / len(sources)
                        yield desk.busy(f"Deraining {source.name}{watch.left(share)}", share)
                outputs.append(folder / name)
            except FileError as error:
                faults.append(fault(error))
            except TooMuchWork as error:
                faults.append(fault(FileError(source, str(error))))
            except DerainError as error:  # such as a spent quota, which the other photos would meet too
                faults.append(fault(error))
                break
        result = _zipped(outputs, folder / "derained.zip") if len(outputs) > 1 else next(iter(outputs), None)
        summary = f"{len(outputs)} of {len(sources)} photos" if len(sources) > 1 else f"{sources[0].name}: whole photo"
        lines = [f"{summary} done in {watch.elapsed()}.", *faults] if outputs else faults
        ending = desk.ended("\n".join(lines), "fault" if faults else "done")
        yield {self.view.download: _download(result)} | ending


def _export_button(count: int, is_region: bool) -> gr.Button:
    label = f"Derain all {count} photos" if count > 1 else "Derain the whole photo"
    return gr.Button(label, visible=count > 1 or is_region)


def _download(path: Path | None) -> gr.DownloadButton:
    return widgets.offered(path, label="Download ZIP" if path and path.suffix == ".zip" else "Download PNG")


def _zipped(files: list[Path], path: Path) -> Path:
    with ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, file.name)
    return path
