"""Runs one job over many files, going on past those that fail."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.media.overlap import write_behind
from derain_core.media.text import printable

if TYPE_CHECKING:
    from derain_core.cluster import Cluster

Rest = Callable[[], None]
# Does a file's work and yields the share done. It may return the rest, to be done while the next file starts.
Job = Callable[[Path, Path], Generator[float, None, Rest | None]]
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


class Batch:
    """Files' outputs, by their inputs. A fault that is no one file's, such as missing weights, ends the run."""

    def __init__(self, outputs: Mapping[Path, Path]) -> None:
        self.outputs = outputs
        self._ended: dict[Path, FileError | None] = {}

    @property
    def written(self) -> list[Path]:
        return [self.outputs[source] for source, fault in self._in_order() if fault is None]

    @property
    def failures(self) -> list[FileError]:
        return [fault for _, fault in self._in_order() if fault is not None]

    def steps(self, job: Job) -> Generator[tuple[Path, float], None, None]:
        """Runs the files in turn. Yields the one in hand, and the share of the whole batch that is done."""
        with write_behind(call, queue_length=1) as finish_later:
            for index, (source, output) in enumerate(self.outputs.items()):
                yield source, index / len(self.outputs)
                with self._noting_faults(source), closing(job(source, output)) as shares:
                    try:
                        while True:
                            yield source, (index + next(shares)) / len(self.outputs)
                    except StopIteration as end:
                        finish_later(partial(self._finish, source, end.value))

    def run_one(self, job: Job, source: Path) -> None:
        """Several threads may call this at once."""
        with self._noting_faults(source):
            self._finish(source, complete(job(source, self.outputs[source])))

    def _finish(self, source: Path, rest: Rest | None) -> None:
        with self._noting_faults(source):
            if rest:
                rest()
            self._ended[source] = None

    @contextmanager
    def _noting_faults(self, source: Path) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            self._ended[source] = FileError(error.path, error.cause)  # a copy: the traceback holds the pixels

    def _in_order(self) -> list[tuple[Path, FileError | None]]:
        return [(source, self._ended[source]) for source in self.outputs if source in self._ended]


def complete[T](job: Generator[object, None, T]) -> T:
    """Runs a job whose progress nobody follows."""
    with closing(job):
        try:
            while True:
                next(job)
        except StopIteration as end:
            return end.value


def run_batch(
    outputs: Mapping[Path, Path],
    passed_over: Sequence[Path],
    job: Job,
    is_done: Callable[[Path, Path], bool],
    progress: bool,
    cluster: "Cluster | None" = None,
) -> None:
    """Runs `job` on each pair that is not done, and ends with a count. With a `cluster`, many run at once."""
    batch, earlier = Batch(outputs), []

    def unless_done(source: Path, output: Path) -> Generator[float, None, Rest | None]:
        if is_done(source, output):
            earlier.append(source)
            return None
        return (yield from job(source, output))

    with progress_bar(progress, len(outputs), "file") as bar:
        if cluster is None:
            with closing(batch.steps(unless_done)) as steps:
                for index, _ in enumerate(groupby(source for source, _ in steps)):
                    bar.update(index - bar.n)
        else:
            with closing(cluster.each(partial(batch.run_one, unless_done), outputs)) as ends:
                for _ in ends:
                    bar.update()
    if batch.failures:
        raise BatchError(batch.failures, len(outputs), passed_over)
    done = f"{len(outputs)} done" + (f" ({len(earlier)} of them earlier)" if earlier else "")
    level = logging.WARNING if passed_over else logging.INFO
    logging.getLogger(__name__).log(level, "%s, 0 failed, %s", done, tally(passed_over))


def tally(passed_over: Sequence[Path]) -> str:
    """Such as "3 passed over (2 .jpg, 1 .txt)"."""
    kinds = Counter("unopened folder" if path.is_dir() else path.suffix.lower() or "other" for path in passed_over)
    named = [f"{count} {printable(kind)}" for kind, count in kinds.most_common(KINDS_NAMED)]
    detail = f" ({', '.join(named)}{', ...' if len(kinds) > KINDS_NAMED else ''})" if kinds else ""
    return f"{len(passed_over)} passed over{detail}"


def progress_bar(wanted: bool, total: int, unit: str, done: int = 0) -> tqdm:
    """Shown only on a terminal."""
    return tqdm(total=total, initial=done, unit=unit, leave=False, disable=None if wanted else True)
