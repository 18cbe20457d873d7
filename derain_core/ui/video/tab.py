"""What the video tab's controls do. An action that is refused leaves the session and its jobs as they were."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from derain_core.errors import DerainError
from derain_core.media.clip_reader import read_clip
from derain_core.media.photo import Photo
from derain_core.ui.brush import Stroke, masks, tinted, write_masks
from derain_core.ui.engine import Engine
from derain_core.ui.link import Link
from derain_core.ui.pictures import show
from derain_core.ui.runner import JobRunner
from derain_core.ui.session import Status
from derain_core.ui.typed import number, whole_number
from derain_core.ui.video import inspector, jobs
from derain_core.ui.video.drawing import draw
from derain_core.ui.video.session import Pick, Recipe, Stills, VideoSession, extent
from derain_core.ui.video.stills import still
from derain_core.ui.video.view import PREVIEW_S, VideoView
from derain_core.video.controls import MAX_STRENGTH

THUMBNAIL_SIDE, FIRST_SIDE = 240, 960


class VideoTab:
    def __init__(self, engine: Engine, runner: JobRunner) -> None:
        self.engine, self.runner = engine, runner
        view = VideoView()
        self.link = link = Link("video", VideoSession, runner, engine.needs_gradio_queue)
        settings = [view.start, view.end, view.strength]
        link.draw_with(partial(draw, view), view.status, "Drop a rainy clip, or pick the example.")
        link.on_upload(view.upload, self.open)
        for path, button in view.examples.items():
            link.on(button.click, partial(self.open_example, path))
        for slider in settings:
            link.on(slider.release, self.adjust, settings)
        link.on(view.preview.click, self.preview, settings)
        link.on(view.run.click, self.run, settings)
        link.on(view.stop.click, runner.cancel)
        link.on(view.clear.click, self.clear)
        link.on_strokes(self.paint)
        link.on(view.undo.click, self.undo)
        link.on(view.index.release, self.pick, [view.index])
        link.on_select(view.frame.select, self.attend, [view.index])

    def open(self, session: VideoSession, upload: str | Path) -> None:
        clip = read_clip(session.files.adopt([upload])[0])
        recipe = Recipe(clip, *extent(clip))
        _set(session, recipe)
        self.runner.cancel(session)
        session.keep_notices_of([clip.path])
        session.pick = None
        session.moves += 1
        self.preview(session, recipe.start, recipe.end, recipe.strength)

    def open_example(self, path: Path, session: VideoSession) -> None:
        self.open(session, shutil.copyfile(path, session.files.folder("example") / path.name))

    def clear(self, session: VideoSession) -> None:
        self.runner.cancel(session)
        session.clear()
        session.status, session.notices = Status(), {}

    def adjust(self, session: VideoSession, start: Any, end: Any, strength: Any) -> None:
        recipe = _recipe(session)
        start, end = number("start", start, *extent(recipe.clip)), number("end", end, *extent(recipe.clip))
        _set(session, replace(recipe, start=start, end=end, strength=number("strength", strength, 0, MAX_STRENGTH)))

    def preview(self, session: VideoSession, *values: Any) -> None:
        self.adjust(session, *values)
        recipe = _recipe(session)
        first_s = recipe.clip.times[recipe.part.span.start]
        part = recipe.clip.trimmed(recipe.start, min(recipe.end, first_s + PREVIEW_S))
        self.runner.order(session, "run", jobs.restore(self.engine, session, recipe, part))

    def run(self, session: VideoSession, *values: Any) -> None:
        self.adjust(session, *values)
        recipe = _recipe(session)
        self.runner.order(session, "run", jobs.restore(self.engine, session, recipe, recipe.part))

    def paint(self, session: VideoSession, sent: list[dict[str, Any]]) -> None:
        recipe = _recipe(session)
        added = (Stroke.read(each, slice(0, recipe.clip.height), slice(0, recipe.clip.width)) for each in sent)
        _set(session, replace(recipe, strokes=(*recipe.strokes, *added)))

    def undo(self, session: VideoSession) -> None:
        _set(session, replace(recipe := _recipe(session), strokes=recipe.strokes[:-1]))

    def pick(self, session: VideoSession, typed: Any) -> None:
        """A click in the box counts as releasing it, so the same frame keeps its point."""
        pick = _pick(session)
        index = whole_number("the frame", typed, 0, pick.run.part.frame_count - 1)
        if index != pick.index:
            session.pick = inspector.pick_frame(pick.run, index, session.files)
            self.runner.cancel(session, "attend")

    def attend(self, session: VideoSession, click: list[float], typed: Any) -> None:
        self.pick(session, typed)
        if "run" in self.runner.kinds(session):  # the maps would come after it, when their frame is no longer on show
            return
        session.pick = inspector.pick_point(_pick(session), click, session.files)
        self.runner.order(session, "attend", inspector.attend(self.engine, session.pick, session.files))


def _recipe(session: VideoSession) -> Recipe:
    if session.recipe is None:
        raise DerainError("upload a clip first")
    return session.recipe


def _pick(session: VideoSession) -> Pick:
    if session.pick is None:
        raise DerainError("derain a clip first")
    return session.pick


def _set(session: VideoSession, recipe: Recipe) -> None:
    if recipe != session.recipe:
        session.stills, session.recipe = _stills(session, recipe), recipe


def _stills(session: VideoSession, recipe: Recipe) -> Stills:
    part = recipe.part
    first, last = still(part, 0, FIRST_SIDE), still(part, part.frame_count - 1, THUMBNAIL_SIDE)
    folder, keep = session.files.folder("stills"), masks(recipe.strokes, part.height, part.width)
    seen = {tool: cv2.resize(mask.view("uint8"), first.shape[1::-1]) > 0 for tool, mask in keep.items()}
    return Stills(
        show(Photo(first), folder / "first.jpg"),
        show(Photo(last), folder / "last.jpg"),
        show(Photo(tinted(first, seen)), folder / "keep.jpg"),
        write_masks(keep, part.path, folder).get("keep"),
    )
