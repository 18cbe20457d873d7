"""The video tab's job: deraining a clip, or a preview of it."""

import math
import shutil
import time
from contextlib import closing
from pathlib import Path

from derain_core.media.clip import Clip
from derain_core.media.clip_reader import read_clip
from derain_core.media.preview import write_preview
from derain_core.ui.engine import Engine
from derain_core.ui.runner import Job, busy, ended
from derain_core.ui.video.inspector import pick_frame
from derain_core.ui.video.session import Recipe, Run, VideoSession
from derain_core.ui.wording import Stopwatch, clip_name, seconds
from derain_core.video.report import RAIN_CLIP

STATUS_EVERY_S = 0.2  # a GPU finishes frames faster than a page can count them


def restore(engine: Engine, session: VideoSession, recipe: Recipe, part: Clip) -> Job:
    """Derains `part`, which is a preview if it is less than the recipe's."""
    watch, source, wanted, told = Stopwatch(), part.path, recipe.part, -math.inf
    is_preview = part.frame_count < wanted.frame_count
    yield busy(f"Starting on {source.name}…")
    on_offer = [run.folder for run in (session.pick and session.pick.run, session.finished) if run]
    folder = session.files.folder("run", *on_offer)
    trim = f"{recipe.start:g}-{recipe.end:g}s_" if wanted.is_trimmed else ""
    output, report = folder / clip_name(source, trim + ("preview" if is_preview else "derained")), folder / "report"
    with closing(engine.restore_clip(part, output, report, recipe.strength, recipe.strokes)) as counts:
        for done, total in counts:
            if done == total:
                yield busy("Adding the sound and drawing the report…", 1)
            elif time.monotonic() - told > STATUS_EVERY_S:
                told, verb = time.monotonic(), "Previewing" if is_preview else "Deraining"
                yield busy(f"{verb}: frame {done} of {total}{watch.left(done / total)}", done / total)
    for name, clip in {"before": part, "after": read_clip(output), "rain": read_clip(report / RAIN_CLIP)}.items():
        yield busy("Making copies for the browser…", 1)
        write_preview(clip, folder / f"{name}.mp4")
    run = Run(recipe, part, output, Path(shutil.make_archive(str(folder / f"{output.stem}_report"), "zip", report)))
    shown = {"pick": pick_frame(run, part.frame_count // 2, session.files)}
    if is_preview:
        estimate = seconds(math.ceil(watch.whole_s * wanted.frame_count / part.frame_count) or 1)
        yield shown | ended(
            f"This is a preview of {source.name}. All {wanted.frame_count} frames will take about {estimate}."
        )
    else:
        yield shown | {"finished": run} | ended(f"{source.name}: {part.frame_count} frames done in {watch.elapsed()}.")
