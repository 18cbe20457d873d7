"""How the video tab looks, for any state of its session."""

from derain_core.ui import widgets
from derain_core.ui.link import Drawing, Moved
from derain_core.ui.video.session import Run, Stills, VideoSession, extent
from derain_core.ui.video.view import VideoView, empty_player, player, video


def draw(view: VideoView, session: VideoSession, jobs: set[str]) -> Drawing:
    finished = session.finished
    age = "earlier " if finished and finished.recipe != session.recipe else ""
    return {
        **{button: {"interactive": session.recipe is not None} for button in (view.preview, view.run, view.clear)},
        view.stop: {"interactive": bool(jobs)},
        view.download: widgets.offered(finished.output if finished else None, label=f"Download {age}clip"),
        view.caption: {"value": _caption(session)},
        **_settings(view, session),
        **_run(view, session.pick.run if session.pick else None, session.stills),
        **_pick(view, session, jobs),
    }


def _caption(session: VideoSession) -> str:
    if session.recipe is None:
        return ""
    run, finished = session.pick.run if session.pick else None, session.finished
    offer = widgets.caption(f"To download: {finished.recipe.describe()}") if finished and finished != run else ""
    if run is None:
        return offer + widgets.caption(session.recipe.clip.path.name, ["Not derained yet"])
    flags = [f"Preview of its first {run.part.duration_s:.2g} s"] if run.is_preview else []
    if run.recipe != session.recipe:
        flags.append("Earlier settings")
    return offer + widgets.caption(run.recipe.describe(), flags)


def _settings(view: VideoView, session: VideoSession) -> Drawing:
    recipe, stills, moves = session.recipe, session.stills, session.moves
    low, high = extent(recipe.clip) if recipe else (0, 1)
    return {
        view.settings: {"visible": recipe is not None},
        view.start: {"minimum": low, "maximum": high, "value": Moved(recipe.start if recipe else low, moves)},
        view.end: {"minimum": low, "maximum": high, "value": Moved(recipe.end if recipe else high, moves)},
        view.strength: {"value": Moved(recipe.strength if recipe else 1, moves)},
        view.first_frame: {"value": stills and stills.first},
        view.last_frame: {"value": stills and stills.last},
        view.keep: {"value": stills and stills.keep},
        view.undo: {"interactive": bool(recipe and recipe.strokes)},
        view.mask: widgets.offered(stills.mask if stills else None),
    }


def _run(view: VideoView, run: Run | None, stills: Stills | None) -> Drawing:
    players = run and player(run.folder / "before.mp4", run.folder / "after.mp4", run.part.shown_size)
    return {
        view.player: {"value": players or empty_player(stills.first if stills else None)},
        view.details: {"visible": run is not None},
        view.rain: {"value": video(run.folder / "rain.mp4", "controls muted") if run else ""},
        view.download_preview: widgets.offered(run.output if run and run.is_preview else None),
        view.download_report: widgets.offered(run.archive if run else None),
    }


def _pick(view: VideoView, session: VideoSession, jobs: set[str]) -> Drawing:
    pick = session.pick
    maps = session.maps if session.maps and session.maps.pick is pick else None
    hint = "The maps are on their way…" if "attend" in jobs else "Click a point in the frame."
    attention = widgets.note("Click a point once the run has ended." if "run" in jobs else hint, "placeholder")
    if maps and (point := maps.pick.point):
        attention = widgets.figure(maps.svg, f"Attention of frame {maps.pick.index} at x {point[0]}, y {point[1]}")
    count, figures = (pick.run.part.frame_count, pick.figures) if pick else (1, {})
    index = Moved(pick.index if pick else 0, pick and pick.run.folder)
    return {
        view.index: {"maximum": max(count - 1, 1), "value": index, "interactive": count > 1},
        view.frame: {"value": pick and pick.frame},
        view.roll: {"value": widgets.note(pick.roll, "reading") if pick else ""},
        view.motion: {"value": widgets.figure(figures.get("motion", ""), "Angle and velocity over time")},
        view.direction: {"value": widgets.figure(figures.get("rain_direction", ""), "Rain direction over time")},
        view.attention: {"value": attention},
        view.download_maps: widgets.offered(maps.png if maps else None),
    }
