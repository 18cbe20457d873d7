"""The finished segments of a long clip, in a hidden folder beside its result.

job.json    the format's version, and what the segments are made from
replaces    present if the run was allowed to replace a result
000001/     a segment, with a `seal` over its files. One that does not match its seal is done again.
"""

import hashlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from derain_core.media.atomic import atomic_output
from derain_core.media.faults import FileError, as_file_error

FORMAT_VERSION = 1
MANIFEST, REPLACES, LOCK, SEAL = "job.json", "replaces", "lock", "seal"
UNWRITABLE = "cannot be written"
START_AGAIN = "--overwrite starts again"


def digest(files: Iterable[Path], names: Iterable[str] = ()) -> str:
    """Of their content, so that a copy of a file counts as the file."""
    total = hashlib.sha256(json.dumps(list(names)).encode())
    for path in files:
        with as_file_error(path, "cannot be read"), path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


@dataclass(frozen=True)
class Store:
    output: Path
    as_frames: bool

    @property
    def folder(self) -> Path:
        """On the output's file system. Hidden, so that a run over its folder does not take segments for clips."""
        if self.as_frames:
            return self.output / ".derain-segments"
        name = self.output.name  # which may be as long as a name can be
        return self.output.with_name(f".{name[:50]}-{zlib.crc32(os.fsencode(name)):08x}.segments")

    @property
    def is_begun(self) -> bool:
        return os.path.lexists(self.folder / MANIFEST)

    @property
    def replaces(self) -> bool:
        """Whether a result that lies at the output is an older one."""
        return os.path.lexists(self.folder / REPLACES)

    def segment(self, number: int) -> Path:
        return self.folder / f"{number + 1:06}"

    def finished(self) -> set[int]:
        with as_file_error(self.folder, "cannot be read"):
            return {int(entry.name) - 1 for entry in self.folder.iterdir() if entry.name.isdecimal()}

    @contextmanager
    def opened(self, recipe: dict[str, Any], overwrite: bool) -> Iterator[None]:
        """Holds the folder for one run. It is deleted if the block ends cleanly, or if it holds no segment."""
        from filelock import FileLock, Timeout  # takes longer to import than the rest of a short job's set-up

        is_new_home = not self.folder.parent.exists()
        with as_file_error(self.output, UNWRITABLE):
            if self.folder.is_symlink():  # whatever it leads to would be emptied
                raise FileError(self.folder, "is a link, and not a folder of segments")
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                (lock := FileLock(self.folder / LOCK)).acquire(blocking=False)
            except Timeout:
                raise FileError(self.output, "is being written by another run") from None
        is_done = False
        try:
            with as_file_error(self.output, UNWRITABLE):
                self._prepare(recipe, overwrite)
            yield
            is_done = True
        finally:
            is_spent = False
            with suppress(OSError, FileError):
                if is_spent := is_done or not self.finished():
                    (self.folder / MANIFEST).unlink(missing_ok=True)
                self._remove(entry for entry in self._entries() if is_spent or entry.suffix == ".partial")
            lock.release()
            if is_spent:
                shutil.rmtree(self.folder, ignore_errors=True)
                if is_new_home and self.as_frames and not is_done:
                    with suppress(OSError):
                        self.output.rmdir()

    @contextmanager
    def draft(self, number: int) -> Iterator[Path]:
        """Yields an empty folder, which becomes the segment if the block ends cleanly."""
        with as_file_error(self.output, UNWRITABLE):
            (draft := self.folder / f"{secrets.token_hex(8)}.partial").mkdir()
            manifest = (self.folder / MANIFEST).read_text(encoding="utf-8")
        yield draft
        with as_file_error(self.output, UNWRITABLE):
            (draft / SEAL).write_bytes(_seal(draft, number, manifest))
            if number not in self.finished():  # a worker that was given up for lost may have got there first
                draft.rename(self.segment(number))

    def _prepare(self, recipe: dict[str, Any], overwrite: bool) -> None:
        manifest = json.dumps({"version": FORMAT_VERSION, "recipe": recipe}, indent=1)
        if (obstacle := self._obstacle(recipe)) and self.finished() and not overwrite:
            raise FileError(self.output, f"cannot go on from {self.folder}: {obstacle} ({START_AGAIN})")
        if obstacle:
            self._remove(self._entries())
            with atomic_output(self.folder / MANIFEST) as draft:
                draft.write_text(manifest, encoding="utf-8")
        numbers = (number for number in self.finished() if not _is_whole(self.segment(number), number, manifest))
        self._remove(map(self.segment, numbers))
        if overwrite:
            (self.folder / REPLACES).touch()

    def _obstacle(self, recipe: dict[str, Any]) -> str | None:
        try:
            stored = json.loads((self.folder / MANIFEST).read_bytes())
            if stored["version"] != FORMAT_VERSION:
                return f"it has format version {stored['version']}, of another Derain"
            changed = [name for name, value in recipe.items() if stored["recipe"][name] != value]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return f"its {MANIFEST} is missing or damaged"
        return f"the {', '.join(changed)} changed since it was begun" if changed else None

    def _entries(self) -> list[Path]:
        return [entry for entry in self.folder.iterdir() if entry.name != LOCK]

    @staticmethod
    def _remove(entries: Iterable[Path]) -> None:
        for entry in entries:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()


def _seal(folder: Path, number: int, manifest: str) -> bytes:
    """It stands in for `fsync` too: what a power cut has emptied or shortened no longer matches."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != SEAL)
    return digest(files, [manifest, str(number), *(path.relative_to(folder).as_posix() for path in files)]).encode()


def _is_whole(folder: Path, number: int, manifest: str) -> bool:
    return (folder / SEAL).is_file() and (folder / SEAL).read_bytes() == _seal(folder, number, manifest)
