"""Runs one job over many files, going on past those that fail."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tqdm import tqdm

from derain_core.errors import DerainError
from derain_core.media.faults import FileError


class BatchError(DerainError):
    """Some files of a folder failed. The others' results are written."""

    def __init__(self, failures: list[FileError], total: int) -> None:
        super().__init__(failures, total)
        self.failures = failures
        self.total = total

    def __str__(self) -> str:
        return f"{len(self.failures)} of {self.total} files failed (--resume retries only those without a result)"


def run_batch(outputs: Mapping[Path, Path], job: Callable[[Path, Path], None], resume: bool, progress: bool) -> None:
    """Calls `job(source, output)` for each pair. A fault that is no one file's, such as missing weights, ends it."""
    # Outputs appear atomically, so one that exists is finished.
    pending = [(source, output) for source, output in outputs.items() if not (resume and output.exists())]
    failures = []
    with progress_bar(progress, len(outputs), "file", done=len(outputs) - len(pending)) as bar:
        for source, output in pending:
            try:
                job(source, output)
            except FileError as error:
                failures.append(FileError(error.path, error.cause))  # a copy: the traceback holds the pixels
            bar.update()
    if failures:
        raise BatchError(failures, len(outputs))


def progress_bar(wanted: bool, total: int, unit: str, done: int = 0) -> tqdm:
    """Shown only on a terminal."""
    return tqdm(total=total, initial=done, unit=unit, leave=False, disable=None if wanted else True)
