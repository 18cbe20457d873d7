"""Runs one job over many files, going on past those that fail."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import call
from pathlib import Path

from tqdm import tqdm

from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.media.overlap import write_behind

# Does a file's work, or returns the rest of it, to be done while the next file starts.
Job = Callable[[Path, Path], Callable[[], None] | None]


class BatchError(DerainError):
    """Some files of a folder failed. The others' results are written."""

    def __init__(self, failures: list[FileError], total: int) -> None:
        super().__init__(failures, total)
        self.failures = failures
        self.total = total

    def __str__(self) -> str:
        return f"{len(self.failures)} of {self.total} files failed (--resume retries only those without a result)"


def run_batch(outputs: Mapping[Path, Path], job: Job, resume: bool, progress: bool) -> None:
    """Calls `job(source, output)` for each pair. A fault that is no one file's, such as missing weights, ends it."""
    # Outputs appear atomically, so one that exists is finished.
    pending = [(source, output) for source, output in outputs.items() if not (resume and output.exists())]
    failures: dict[Path, FileError] = {}

    @contextmanager
    def noting_faults(source: Path) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            failures[source] = FileError(error.path, error.cause)  # a copy: the traceback holds the pixels

    with (
        progress_bar(progress, len(outputs), "file", done=len(outputs) - len(pending)) as bar,
        write_behind(call, queue_length=1) as finish_later,
    ):
        for source, output in pending:
            with noting_faults(source):
                if (rest := job(source, output)) is not None:
                    finish_later(noting_faults(source)(rest))
                del rest  # it holds the pixels
            bar.update()
    if failures:
        raise BatchError([failures[source] for source in outputs if source in failures], len(outputs))


def progress_bar(wanted: bool, total: int, unit: str, done: int = 0) -> tqdm:
    """Shown only on a terminal."""
    return tqdm(total=total, initial=done, unit=unit, leave=False, disable=None if wanted else True)
