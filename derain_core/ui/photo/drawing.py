"""How the photo tab looks, for any state of its session."""

from derain_core.photo.settings import PhotoSettings
from derain_core.ui import widgets
from derain_core.ui.link import Drawing, Moved
from derain_core.ui.photo.controls import describe
from derain_core.ui.photo.session import PhotoSession, Pictures
from derain_core.ui.photo.view import PhotoView
from derain_core.ui.wording import photo_command


def draw(view: PhotoView, session: PhotoSession, jobs: set[str]) -> Drawing:
    pictures = session.pictures()
    return {
        **view.controls.draw(session.settings, session.moves),
        **_buttons(view, session, jobs),
        **_choices(view, session),
        **_result(view, session, pictures),
        view.delivery: {"value": _delivery(session, pictures)},
    }


def _buttons(view: PhotoView, session: PhotoSession, jobs: set[str]) -> Drawing:
    sample, export, count = session.sample, session.export, len(session.sources)
    is_region = sample is not None and not sample.region.is_whole
    age = "earlier " if export and export.recipe != session.export_recipe else ""
    kind = "ZIP" if export and len(export.recipe.sources) > 1 else "whole PNG"
    return {
        view.run: {"interactive": sample is not None},
        view.stop: {"interactive": bool(jobs)},
        view.clear: {"interactive": sample is not None},
        view.export: {
            "value": f"Derain all {count} photos" if count > 1 else "Derain the whole photo",
            "visible": count > 1 or is_region,
        },
        view.download_export: widgets.offered(export.path if export else None, label=f"Download {age}{kind}"),
        view.download: {"visible": not is_region, "interactive": session.is_up_to_date or "tune" in jobs},
    }


def _choices(view: PhotoView, session: PhotoSession) -> Drawing:
    sample, sources = session.sample, session.sources
    names = [(f"{index + 1}. {source.name}", index) for index, source in enumerate(sources)]
    chosen = Moved(sources.index(sample.source) if sample else None, (sample and sample.source, session.moves))
    overview = sample and sample.overview
    return {
        view.choice: {"choices": names, "value": chosen, "visible": len(names) > 1},
        view.region_panel: {"visible": overview is not None},
        view.overview: {"value": overview},
    }


def _result(view: PhotoView, session: PhotoSession, pictures: Pictures | None) -> Drawing:
    result, masks = session.result, pictures.masks if pictures else {}
    sweep = session.sweep if session.sweep and session.sweep.fits(session.recipe) else None
    energies, command = widgets.note("These come with the guided steps.", "placeholder"), ""
    if result and result.energies:
        energies = widgets.figure(result.energies, "Rain and content energy at each step")
    if result and result.is_finished:
        command = photo_command(result.recipe.sample.source, result.recipe.settings, masks)
    return {
        view.caption: {"value": _export_caption(session) + _caption(session)},
        view.comparison: {"value": pictures and (pictures.before, pictures.after)},
        view.brush: {"visible": pictures is not None},
        view.tool: {"value": Moved("compare", session.sample and session.sample.source)},
        view.painted: {"visible": bool(masks)},
        **{button: widgets.offered(masks.get(tool)) for tool, button in view.masks.items()},
        view.details: {"visible": pictures is not None},
        view.rain: {"value": pictures and pictures.rain},
        view.energies: {"value": energies},
        view.sweep: {"value": sweep and list(sweep.tiles), "visible": sweep is not None},
        view.command: {"value": command, "placeholder": "It comes with a finished result."},
    }


def _caption(session: PhotoSession) -> str:
    sample, result = session.sample, session.result
    if sample is None:
        return ""
    name = sample.source.name if sample.region.is_whole else f"A region of {sample.source.name}"
    if result is None:
        return widgets.caption(name, ["Not derained yet"])
    settings, flags = result.recipe.settings, []
    if not result.is_finished:
        reached = f"step {result.step} of {settings.steps}" if result.step else "only the fast result"
        flags.append(f"Unfinished: {reached}")
    if settings != session.settings:
        flags.append("Earlier settings")
    if result.is_unchanged:
        flags.append("These settings remove nothing" if _holds_back(settings) else "No rain was found")
    return widgets.caption(f"{name} · {describe(settings)}", flags)


def _holds_back(settings: PhotoSettings) -> bool:
    """Whether the sliders may be why nothing was removed."""
    usual = PhotoSettings()
    return settings.preset != "fast" and (settings.lambda1 < usual.lambda1 or settings.lambda2 > usual.lambda2)


def _export_caption(session: PhotoSession) -> str:
    if (export := session.export) is None:
        return ""
    sources, settings, strokes = export.recipe
    held = f"ZIP of {export.count} of {len(sources)} photos" if len(sources) > 1 else f"whole {sources[0].name}"
    painted = ", with brush strokes" if strokes else ""
    faults = [fault for fault in export.faults if sources == session.sources and fault not in session.notices]
    return widgets.caption(f"To download: {held} · {describe(settings)}{painted}") + widgets.faults(faults)


def _delivery(session: PhotoSession, pictures: Pictures | None) -> str:
    """A link that static/link.js follows once. It appears when what Download was clicked for is on show."""
    if session.ticket and session.is_up_to_date and pictures and pictures.download:
        return widgets.delivery(pictures.download, session.ticket)
    return ""
