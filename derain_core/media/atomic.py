"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from derain_core.media.faults import FileError, as_file_error, is_there


def is_taken(path: Path) -> bool:
    """Whether a result lies at `path`. A folder with only hidden files, such as an abandoned draft, is free."""
    return any(not entry.name.startswith(".") for entry in path.iterdir()) if path.is_dir() else path.exists()


def check_output(path: Path, overwrite: bool = False, source: Path | None = None, folder: bool = False) -> None:
    """Refuses an output that could not or must not be written, so that no work is spent on it."""
    with as_file_error(path, "cannot be written"):
        if is_there(path):
            if source is not None and path.samefile(source):
                raise FileError(path, "is the input, which is never overwritten")
            if not (path.is_dir() if folder else path.is_file()):
                raise FileError(path, f"exists and is not a {'folder' if folder else 'file'}")
            if not overwrite and is_taken(path):
                raise FileError(path, "already exists (--overwrite replaces it)")
        home = next(parent for parent in _home(path).joinpath("draft").parents if parent.exists())
        if not (home.is_dir() and os.access(home, os.W_OK)):
            raise FileError(path, f"cannot be written ({home} is not a writable folder)")


@contextmanager
def atomic_output(
    path: Path, overwrite: bool = False, source: Path | None = None, folder: bool = False
) -> Iterator[Path]:
    """Yields a draft (a free file name, or an empty folder) that becomes `path` if the block ends cleanly.

    The draft lies in a hidden scratch folder, which is deleted either way. A folder is merged into one that exists,
    since that may hold files that are not ours to delete.
    """
    check_output(path, overwrite or folder, source, folder)
    with as_file_error(path, "cannot be written"):
        # Not `mkdtemp`: on Windows, a file keeps the owner-only rights of such a folder when it is moved out.
        scratch = _home(path) / f".derain-{secrets.token_hex(8)}.partial"
        scratch.mkdir(parents=True)
    try:
        draft = scratch / f"draft{path.suffix}"
        if folder:
            draft.mkdir()
        yield draft
        with as_file_error(path, "cannot be written"):
            _publish(draft, path, overwrite, source)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def nearest_folder(path: Path) -> Path:
    """The folder that exists where `path` is to be, or above it."""
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder))  # noqa: PTH112 (never raises)


def _home(path: Path) -> Path:
    """Where the draft goes: on the output's file system, since an existing folder may be a mount point."""
    return path.resolve() if path.is_dir() else path.resolve().parent


def _publish(draft: Path, path: Path, overwrite: bool, source: Path | None) -> None:
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    merge = draft.is_dir() and path.is_dir()
    moves = {entry: path / entry.name for entry in draft.iterdir()} if merge else {draft: path}
    for entry, target in moves.items():  # checked now, as another job may have finished first
        check_output(target, overwrite, source, entry.is_dir())
    for entry, target in moves.items():
        entry.replace(target.resolve())
