"""What the video tab's controls do, and its job."""

import math
import shutil
import time
from contextlib import closing
from pathlib import Path

import gradio as gr

from derain_core.errors import DerainError
from derain_core.media.clip import Clip
from derain_core.media.clip_reader import read_clip
from derain_core.media.preview import write_preview
from derain_core.report import RAIN_CLIP
from derain_core.ui import widgets
from derain_core.ui.desk import PAGE_ONLY, Job, Updates
from derain_core.ui.engine import Engine
from derain_core.ui.inspector import Inspector, still
from derain_core.ui.scratch import check_kept
from derain_core.ui.video_view import EMPTY_PLAYER, PREVIEW_S, VideoView, VideoVisit, player, video
from derain_core.ui.wording import Stopwatch, clip_name, readable_faults, seconds

THUMBNAIL_SIDE = 240
STATUS_EVERY_S = 0.2  # a GPU finishes frames faster than a page can count them


class VideoTab:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.view = engine, VideoView()
        view = self.view
        self.desk, self.inspector, trim = view.desk, Inspector(engine, view), [view.start, view.end]
        self.desk.connect(view.outputs)
        self.desk.offer_upload(view.upload, self.open)
        for path, button in view.examples.items():
            self.desk.offer(button.click, self.open_example, [gr.State(path)])
        self.desk.offer(view.preview.click, self.preview, trim)
        self.desk.offer(view.run.click, self.run, trim)
        ends = [view.first_frame, view.last_frame]
        gr.on([view.start.release, view.end.release], self.show_trim, [self.desk.visit, *trim], ends, **PAGE_ONLY)

    def open(self, visit: VideoVisit, upload: str | Path) -> Updates:
        view, (source,) = self.view, visit.files.adopt([upload])
        clip = read_clip(source)
        visit.clip, visit.result = clip, None
        start, end = math.floor(clip.times[0] * 100) / 100, math.ceil(clip.times[-1] * 100) / 100
        opened = {
            view.trim: gr.Row(visible=True),
            view.start: gr.Slider(start, end, start),
            view.end: gr.Slider(start, end, end),
            view.preview: gr.Button(interactive=True),
            view.run: gr.Button(interactive=True),
            view.player: EMPTY_PLAYER,
            view.details: gr.Column(visible=False),
        }
        return opened | self._stills(visit, start, end) | self.preview(visit, start, end)

    def open_example(self, visit: VideoVisit, path: Path) -> Updates:
        return self.open(visit, shutil.copyfile(path, visit.files.folder("example") / path.name))

    def show_trim(self, visit: VideoVisit, start: float, end: float) -> Updates:
        with readable_faults():
            return self._stills(visit, start, end)

    def _stills(self, visit: VideoVisit, start: float, end: float) -> Updates:
        part, folder = _part(visit, start, end), visit.files.folder("trim")
        return {
            self.view.first_frame: still(part, 0, THUMBNAIL_SIDE, folder),
            self.view.last_frame: still(part, part.frame_count - 1, THUMBNAIL_SIDE, folder),
        }

    def preview(self, visit: VideoVisit, start: float, end: float) -> Updates:
        wanted = _part(visit, start, end)
        part = _part(visit, start, min(end, wanted.times[wanted.span.start] + PREVIEW_S))
        return self._order(visit, part, wanted)

    def run(self, visit: VideoVisit, start: float, end: float) -> Updates:
        part = _part(visit, start, end)
        return self._order(visit, part, part)

    def _order(self, visit: VideoVisit, part: Clip, wanted: Clip) -> Updates:
        stale = dict.fromkeys([self.view.download, self.view.download_report], widgets.offered(None))
        return stale | self.desk.order(visit, self._restore(visit, part, wanted))

    def _restore(self, visit: VideoVisit, part: Clip, wanted: Clip) -> Job:
        """Derains `part`, which is a preview if it is less than what is `wanted`."""
        view, desk, watch, source = self.view, self.desk, Stopwatch(), part.path
        is_preview = part.frame_count < wanted.frame_count
        yield desk.busy(f"Starting on {source.name}…")
        folder, told = visit.files.folder("run", keep=visit.result and visit.result[1].parent), -math.inf
        output, report = folder / clip_name(source, "preview" if is_preview else "derained"), folder / "report"
        with closing(self.engine.restore_clip(part, output, report)) as counts:
            for done, total in counts:
                if done == total:
                    yield desk.busy("Adding the sound and drawing the report…", 1)
                elif time.monotonic() - told > STATUS_EVERY_S:
                    told, verb = time.monotonic(), "Previewing" if is_preview else "Deraining"
                    yield desk.busy(f"{verb}: frame {done} of {total}{watch.left(done / total)}", done / total)
        for name, clip in {"before": part, "after": read_clip(output), "rain": read_clip(report / RAIN_CLIP)}.items():
            yield desk.busy("Making copies for the browser…", 1)
            write_preview(clip, folder / f"{name}.mp4")
        archive = shutil.make_archive(str(folder / f"{source.stem}_report"), "zip", report)
        text = f"{source.name}: {part.frame_count} frames done in {watch.elapsed()}."
        if is_preview:
            estimate = seconds(math.ceil(watch.whole_s * wanted.frame_count / part.frame_count) or 1)
            text = f"This is a preview of {source.name}. All {wanted.frame_count} frames will take about {estimate}."
        visit.result = part, report
        results = {
            view.player: player(folder / "before.mp4", folder / "after.mp4", part.shown_size),
            view.rain: video(folder / "rain.mp4", "controls muted"),
            view.download: widgets.offered(output),
            view.download_report: widgets.offered(Path(archive)),
        }
        yield results | self.inspector.opening(visit) | desk.ended(text)


def _part(visit: VideoVisit, start: float, end: float) -> Clip:
    if visit.clip is None:
        raise DerainError("upload a clip first")
    check_kept(visit.clip.path)
    return visit.clip.trimmed(start, end)
