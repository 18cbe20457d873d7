"""What the photo tab's controls do."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.media.photo_reader import open_image
from derain_core.ui import widgets
from derain_core.ui.desk import Updates
from derain_core.ui.engine import Engine
from derain_core.ui.photo_controls import read_settings
from derain_core.ui.photo_jobs import PhotoJobs
from derain_core.ui.photo_view import PhotoView
from derain_core.ui.photo_visit import Aim, PhotoVisit


class PhotoTab:
    """Each plan takes the visit first and the values of the settings' controls last."""

    def __init__(self, engine: Engine) -> None:
        self.view = view = PhotoView()
        self.desk, self.jobs = view.desk, PhotoJobs(engine, view)
        settings = view.controls.inputs
        self.desk.connect(view.outputs)
        self.desk.offer_upload(view.upload, self.open, settings)
        for path, button in view.examples.items():
            self.desk.offer(button.click, self.open_example, [gr.State(path), *settings])
        self.desk.offer(view.choice.input, self.choose, [view.choice, *settings])
        self.desk.offer(view.overview.select, self.move_region, settings)
        for change in view.controls.changes:
            self.desk.offer(change, self.retune, settings)
        self.desk.offer(view.run.click, self.tune, settings)
        self.desk.offer(view.export.click, self.export, settings)
        for name, button in view.sweeps.items():
            self.desk.offer(button.click, self.sweep, [gr.State(name), *settings])

    def open(self, visit: PhotoVisit, uploads: list[str | Path], *values: Any) -> Updates:
        sources = visit.files.adopt(uploads)
        first = _first_photo(sources)
        visit.sources, visit.aim = sources, Aim(sources[first])
        names = [f"{number}. {source.name}" for number, source in enumerate(sources, 1)]
        return self.tune(visit, *values) | {
            self.view.choice: gr.Dropdown(names, value=names[first], visible=len(names) > 1),
            self.view.run: gr.Button(interactive=True),
        }

    def open_example(self, visit: PhotoVisit, path: Path, *values: Any) -> Updates:
        return self.open(visit, [shutil.copyfile(path, visit.files.folder("example") / path.name)], *values)

    def choose(self, visit: PhotoVisit, index: int, *values: Any) -> Updates:
        visit.aim = Aim(visit.sources[index])
        return self.retune(visit, *values)

    def move_region(self, visit: PhotoVisit, click: gr.SelectData, *values: Any) -> Updates:
        if visit.sample is not None:
            (x, y), (width, height) = click.index, visit.sample.overview_size
            visit.aim = replace(visit.sample.aim, centre=(x / width, y / height))
        return self.retune(visit, *values)

    def retune(self, visit: PhotoVisit, *values: Any) -> Updates:
        """Leaving a field counts as releasing it, so do nothing unless something changed."""
        if visit.aim is None or visit.asked == (visit.aim, read_settings(values)):
            return {}
        return self.tune(visit, *values)

    def tune(self, visit: PhotoVisit, *values: Any) -> Updates:
        visit.asked = _aim(visit), read_settings(values)
        stale = {self.view.download: widgets.offered(None), self.view.sweep: gr.Gallery(visible=False)}
        return stale | self.desk.order(visit, self.jobs.tune(visit, *visit.asked))

    def sweep(self, visit: PhotoVisit, name: str, *values: Any) -> Updates:
        settings = read_settings(values)
        if settings.preset == "fast":  # which no slider changes
            settings = replace(settings, preset="guided")
        job = self.jobs.sweep(visit, _aim(visit), settings, name)
        return {self.view.sweep: gr.Gallery(None, visible=True)} | self.desk.order(visit, job)

    def export(self, visit: PhotoVisit, *values: Any) -> Updates:
        job = self.jobs.export(visit, visit.sources, read_settings(values))
        return {self.view.download: widgets.offered(None)} | self.desk.order(visit, job)


def _aim(visit: PhotoVisit) -> Aim:
    if visit.aim is None:
        raise DerainError("upload a photo first")
    return visit.aim


def _first_photo(sources: list[Path]) -> int:
    """Reads only headers, so an upload with no photo in it is refused at once."""
    faults = []
    for index, source in enumerate(sources):
        try:
            with open_image(source):
                return index
        except FileError as error:
            faults.append(error)
    raise faults[0]
