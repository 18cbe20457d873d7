"""Runs one job over many files, going on past those that fail."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import call
from pathlib import Path

from tqdm import tqdm

from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.media.overlap import write_behind
from derain_core.media.text import printable

# Does a file's work, or returns the rest of it, to be done while the next file starts.
Job = Callable[[Path, Path], Callable[[], None] | None]
KINDS_NAMED = 6


class BatchError(DerainError):
    """Some files of a folder failed. The others' results are written."""

    def __init__(self, failures: list[FileError], total: int, passed_over: Sequence[Path] = ()) -> None:
        super().__init__(failures, total, passed_over)
        self.failures = failures
        self.total = total
        self.passed_over = passed_over

    def __str__(self) -> str:
        failed = len(self.failures)
        counts = f"{failed} of {self.total} files failed, {self.total - failed} done, {tally(self.passed_over)}"
        return f"{counts}; --resume retries only those without a result"


def run_batch(
    outputs: Mapping[Path, Path],
    passed_over: Sequence[Path],
    job: Job,
    is_done: Callable[[Path, Path], bool],
    progress: bool,
) -> None:
    """Calls `job(source, output)` for each pair. A fault that is no one file's, such as missing weights, ends it."""
    failures: dict[Path, FileError] = {}
    earlier = 0

    @contextmanager
    def noting_faults(source: Path) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            failures[source] = FileError(error.path, error.cause)  # a copy: the traceback holds the pixels

    with progress_bar(progress, len(outputs), "file") as bar, write_behind(call, queue_length=1) as finish_later:
        for source, output in outputs.items():
            with noting_faults(source):
                if is_done(source, output):
                    earlier += 1
                elif (rest := job(source, output)) is not None:
                    finish_later(noting_faults(source)(rest))
                    del rest  # it holds the pixels
            bar.update()
    if failures:
        raise BatchError([failures[source] for source in outputs if source in failures], len(outputs), passed_over)
    done = f"{len(outputs)} done" + (f" ({earlier} of them earlier)" if earlier else "")
    level = logging.WARNING if passed_over else logging.INFO
    logging.getLogger(__name__).log(level, "%s, 0 failed, %s", done, tally(passed_over))


def tally(passed_over: Sequence[Path]) -> str:
    """Such as "3 passed over (2 .jpg, 1 .txt)"."""
    kinds = Counter("unopened folder" if path.is_dir() else path.suffix.lower() or "other" for path in passed_over)
    named = [f"{count} {printable(kind)}" for kind, count in kinds.most_common(KINDS_NAMED)]
    detail = f" ({', '.join(named)}{', ...' if len(kinds) > KINDS_NAMED else ''})" if kinds else ""
    return f"{len(passed_over)} passed over{detail}"


def progress_bar(wanted: bool, total: int, unit: str) -> tqdm:
    """Shown only on a terminal."""
    return tqdm(total=total, unit=unit, leave=False, disable=None if wanted else True)
