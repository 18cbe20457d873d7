"""The one temporary folder that holds all uploads and results, and how it is kept small."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from derain_core.errors import DerainError

VARIABLE = "GRADIO_TEMP_DIR"  # Gradio puts uploads there, and serves what is inside without copying it
IDLE_S, SWEEP_S = 2 * 3600, 600


@contextmanager
def scratch_folder() -> Iterator[None]:
    """Enter it before building the page. Gradio's own `delete_cache` would miss our files, and some of its own."""
    with TemporaryDirectory(prefix="derain-ui-", ignore_cleanup_errors=True) as name:
        os.environ[VARIABLE] = str(Path(name).resolve())
        closed = Event()

        def keep_sweeping() -> None:
            while not closed.wait(SWEEP_S):
                sweep(Path(name))

        Thread(target=keep_sweeping, daemon=True).start()
        try:
            yield
        finally:
            closed.set()


def sweep(root: Path) -> None:
    """Deletes each entry of `root` in which nothing has been written for `IDLE_S`."""
    for entry in root.iterdir():
        with suppress(FileNotFoundError):  # a running job renames its drafts
            if time.time() - max(path.stat().st_mtime for path in [entry, *entry.rglob("*")]) > IDLE_S:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


class Workspace:
    """One visitor's files. Their address is their only key, so it is too long to guess."""

    def __init__(self) -> None:
        self._folders: dict[str, list[Path]] = {}

    @cached_property
    def root(self) -> Path:
        """Chosen on first use, so that copies of a fresh workspace each get their own."""
        return Path(os.environ[VARIABLE], secrets.token_hex(16))

    def touch(self) -> None:
        """Puts off the sweep."""
        with suppress(FileNotFoundError):
            os.utime(self.root)

    def folder(self, purpose: str, *keep: Path) -> Path:
        """A new, empty folder. Of the earlier ones for this purpose, the page may still show `keep`, or else the last.

        The others are deleted.
        """
        folder = self.root / secrets.token_hex(4)
        folder.mkdir(parents=True)
        earlier = self._folders.get(purpose, [])
        kept = keep or earlier[-1:]
        for stale in set(earlier) - set(kept):
            shutil.rmtree(stale, ignore_errors=True)
        self._folders[purpose] = [*kept, folder]
        return folder

    def adopt(self, uploads: Sequence[str | Path]) -> list[Path]:
        """Links uploads in, so that they last for as long as their visitor is at work."""
        if not (uploads and all(uploads)):
            raise DerainError("no file was given")
        folder = self.root / secrets.token_hex(4)
        paths = [folder / str(index) / Path(upload).name for index, upload in enumerate(uploads)]  # names may repeat
        for path, upload in zip(paths, uploads, strict=True):
            path.parent.mkdir(parents=True)
            path.hardlink_to(upload)
        return paths
