"""Plans a folder run: the result of each input, in subfolders like its own, and what is passed over."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from derain_core.media.atomic import check_output
from derain_core.media.containers import CLIP_SUFFIXES, CONTAINERS, result_suffix
from derain_core.media.faults import FileError, as_file_error
from derain_core.media.folders import distinct_stems, is_folder, list_files, names_a_folder, png_names, walk
from derain_core.media.frame_folder import list_frames
from derain_core.media.photo import PHOTO_FORMATS, PHOTO_SUFFIXES
from derain_core.media.photo_reader import is_animation


class Plan(NamedTuple):
    outputs: dict[Path, Path]  # by input
    passed_over: list[Path]


def plan_photos(source: Path, output: str | Path, layers: Path | None) -> Plan:
    files = _files(source, output, layers)
    photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
    photos = [file for file in photos if not (file.suffix.lower() == ".gif" and is_animation(file))]
    if not photos:
        raise FileError(source, "holds no photos")
    plan = Plan(_mirrored(photos, source, output, png_names), _others(files, photos))
    _check(plan, source, output, layers)
    return plan


def is_frame_folder(folder: Path) -> bool:
    return not list_files(folder, CLIP_SUFFIXES) and bool(list_frames(folder))


def beside_frames(source: Path, *outputs: Path | None) -> list[Path]:
    return _others(_files(source, *outputs), list_frames(source))


def plan_clips(source: Path, output: str | Path, report: Path | None, codec: str | None) -> Plan:
    """Where there is no clip file at all, each subfolder of pictures is a clip."""
    files = _files(source, output, report)
    if used := [file for file in files if file.suffix.lower() in CLIP_SUFFIXES]:
        outputs = _mirrored(used, source, output, lambda clips: _clip_names(clips, codec))
    else:
        frames = {folder: list_frames(folder) for folder in dict.fromkeys(file.parent for file in files)}
        outputs = {folder: output / folder.relative_to(source) for folder in sorted(frames) if frames[folder]}
        used = [file for found in frames.values() for file in found]
    if not outputs:
        raise FileError(source, "holds no frames or clips")
    plan = Plan(outputs, _others(files, used))
    _check(plan, source, output)
    return plan


def _files(source: Path, *outputs: str | Path | None) -> list[Path]:
    with as_file_error(source, "cannot be read"):
        return list(walk(source, {Path(output).resolve() for output in outputs if output}))


def _others(files: list[Path], used: Iterable[Path]) -> list[Path]:
    taken = set(used)
    return [file for file in files if file not in taken]


def _mirrored(
    files: list[Path], source: Path, output: str | Path, name: Callable[[list[Path]], list[str]]
) -> dict[Path, Path]:
    groups = defaultdict(list)
    for file in files:
        groups[file.parent].append(file)
    return {
        file: output / folder.relative_to(source) / result
        for folder, group in groups.items()
        for file, result in zip(group, name(group), strict=True)
    }


def _clip_names(files: list[Path], codec: str | None) -> list[str]:
    """A clip keeps its name if it keeps its container."""
    suffixes = [result_suffix(file.suffix, codec) for file in files]
    return [
        file.name if suffix == file.suffix else stem + suffix
        for file, stem, suffix in zip(files, distinct_stems(files), suffixes, strict=True)
    ]


def _check(plan: Plan, source: Path, output: str | Path, *twins: Path | None) -> None:
    """Each twin is a folder that takes a file for each of those in `output`."""
    home = Path(output)
    if home.suffix.lower() in (*PHOTO_FORMATS, *CONTAINERS) and not (names_a_folder(output) or is_folder(home)):
        first = next(iter(plan.outputs)).relative_to(source)
        raise FileError(home, f"must be a folder, as {source} holds {first} and is run file by file")
    inputs = {file.resolve() for file in plan.outputs}
    for folder in filter(None, (home, *twins)):
        check_output(folder, overwrite=True, source=source, folder=True)  # existing results are judged one by one
        for result in (folder / path.relative_to(home) for path in plan.outputs.values()):
            if result.resolve() in inputs:  # the source lies within the output
                raise FileError(result, "is the input, which is never overwritten")
