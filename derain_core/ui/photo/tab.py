"""What the photo tab's controls do. An action that is refused leaves the session and its jobs as they were."""

import secrets
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.photo.settings import PhotoSettings
from derain_core.ui.brush import Stroke, masks
from derain_core.ui.engine import Engine
from derain_core.ui.link import Link
from derain_core.ui.photo import jobs
from derain_core.ui.photo.controls import SLIDERS, read_settings
from derain_core.ui.photo.drawing import draw
from derain_core.ui.photo.sample import Sample
from derain_core.ui.photo.session import PhotoSession, Recipe
from derain_core.ui.photo.view import PhotoView
from derain_core.ui.runner import JobRunner
from derain_core.ui.session import Status

MIDDLE = 0.5, 0.5


class PhotoTab:
    def __init__(self, engine: Engine, runner: JobRunner) -> None:
        self.engine, self.runner = engine, runner
        view = PhotoView()
        self.link = link = Link("photo", PhotoSession, runner, engine.needs_gradio_queue)
        settings = view.controls.inputs
        link.draw_with(partial(draw, view), view.status, "Drop a rainy photo, or pick an example.")
        link.on_upload(view.upload, self.open)
        for path, button in view.examples.items():
            link.on(button.click, partial(self.open_example, path))
        link.on(view.choice.input, self.choose, [view.choice])
        link.on_select(view.overview.select, self.move_region)
        for change in view.controls.changes:
            link.on(change, self.retune, settings)
        link.on(view.controls.reset.click, lambda session: self.move_controls(session, PhotoSettings()))
        link.on(view.run.click, self.run_again, settings)
        link.on(view.stop.click, runner.cancel)
        link.on(view.clear.click, self.clear)
        link.on(view.download.click, self.download, settings)
        link.on(view.export.click, self.export, settings)
        for name, button in view.sweeps.items():
            link.on(button.click, partial(self.sweep, name), settings)
        link.on_select(view.sweep.select, self.apply_sweep)
        link.on_strokes(self.paint)
        link.on(view.undo.click, self.undo)

    def open(self, session: PhotoSession, uploads: list[str | Path]) -> None:
        sources = tuple(session.files.adopt(uploads))
        sample = _first_sample(session, sources)
        session.sources, session.strokes = sources, {}
        session.keep_notices_of(sources)
        self._look_at(session, sample)

    def open_example(self, path: Path, session: PhotoSession) -> None:
        self.open(session, [shutil.copyfile(path, session.files.folder("example") / path.name)])

    def clear(self, session: PhotoSession) -> None:
        self.runner.cancel(session)
        session.clear()
        session.status, session.notices = Status(), {}

    def choose(self, session: PhotoSession, index: int) -> None:
        if index in range(len(session.sources)) and session.sources[index] != _recipe(session).sample.source:
            session.moves += 1  # if the photo is refused, the list goes back to the one on show
            self._look_at(session, Sample.cut(session.sources[index], MIDDLE, session.files, session.sample))

    def move_region(self, session: PhotoSession, point: list[float]) -> None:
        sample = _recipe(session).sample
        centre = point[0] / sample.overview_size[0], point[1] / sample.overview_size[1]
        self._look_at(session, Sample.cut(sample.source, centre, session.files, sample))

    def retune(self, session: PhotoSession, *values: Any) -> None:
        self._set(session, read_settings(*values))

    def move_controls(self, session: PhotoSession, settings: PhotoSettings) -> None:
        session.moves += 1
        self._set(session, settings)

    def run_again(self, session: PhotoSession, *values: Any) -> None:
        session.settings = read_settings(*values)
        self._tune(session)

    def download(self, session: PhotoSession, *values: Any) -> None:
        """Of what the controls say at the click, even if that has yet to run."""
        self.retune(session, *values)
        if not (session.is_up_to_date or "tune" in self.runner.kinds(session)):
            self._tune(session)
        session.ticket = secrets.token_hex(4)

    def export(self, session: PhotoSession, *values: Any) -> None:
        _recipe(session)
        self.retune(session, *values)
        self.runner.order(session, "export", jobs.export(self.engine, session, session.export_recipe))

    def sweep(self, name: str, session: PhotoSession, *values: Any) -> None:
        if (settings := read_settings(*values)).preset == "fast":  # which no slider changes
            self.move_controls(session, settings := replace(settings, preset="guided"))
        self._set(session, settings)
        self.runner.order(session, "sweep", jobs.sweep(self.engine, session, _recipe(session), name))

    def apply_sweep(self, session: PhotoSession, index: int) -> None:
        if session.sweep:
            values = SLIDERS[session.sweep.name].sweep
            chosen: dict[str, Any] = {session.sweep.name: values[index % len(values)]}
            self.move_controls(session, replace(session.settings, **chosen))

    def paint(self, session: PhotoSession, sent: list[dict[str, Any]]) -> None:
        sample = _recipe(session).sample
        strokes = (*session.sample_strokes, *(Stroke.read(each, *sample.area) for each in sent))
        erased = masks(strokes, *sample.shape).get("erase")
        if erased is not None and erased[sample.area].all():
            raise DerainError("that stroke would leave nothing to fill from")
        session.strokes[sample.source] = strokes

    def undo(self, session: PhotoSession) -> None:
        session.strokes[_recipe(session).sample.source] = session.sample_strokes[:-1]

    def _look_at(self, session: PhotoSession, sample: Sample) -> None:
        session.sample, session.result = sample, None
        self._tune(session)

    def _set(self, session: PhotoSession, settings: PhotoSettings) -> None:
        """A click in a box counts as releasing it, so do nothing unless something changed."""
        if settings != session.settings:
            session.settings = settings
            if session.sample:
                self._tune(session)

    def _tune(self, session: PhotoSession) -> None:
        session.ticket = ""
        self.runner.cancel(session, "sweep")
        self.runner.order(session, "tune", jobs.tune(self.engine, session, _recipe(session)))


def _recipe(session: PhotoSession) -> Recipe:
    if session.recipe is None:
        raise DerainError("upload a photo first")
    return session.recipe


def _first_sample(session: PhotoSession, sources: tuple[Path, ...]) -> Sample:
    """Of the first photo that can be read."""
    faults = []
    for source in sources:
        try:
            sample = Sample.cut(source, MIDDLE, session.files, session.sample)
        except FileError as error:
            faults.append(error)
        else:
            for passed_over in faults:
                session.notify(passed_over)
            return sample
    raise faults[0]
