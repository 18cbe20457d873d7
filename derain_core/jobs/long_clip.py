"""Takes a long clip from whatever is stored of it to its result, here or on a cluster."""

import logging
import math
from collections.abc import Generator
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from derain_core.errors import DerainError
from derain_core.jobs.segments import SegmentedClip
from derain_core.media.faults import warn
from derain_core.media.text import printable

if TYPE_CHECKING:
    from derain_core.cluster import Cluster

TASK_FRAMES = 2000  # at most; each task spends about 26 more on the frames around it
POLL_S = 1


def restore_long_clip(
    job: SegmentedClip, overwrite: bool = False, cluster: "Cluster | None" = None, share: float = 1
) -> Generator[int, None, None]:
    """Yields the number of frames done, those of earlier runs included. Closing it early keeps the finished segments.

    `overwrite` also gives up segments that were made from something else. `share` is this clip's part of the cluster.
    """
    store, total = job.store, job.clip.frame_count
    with store.opened(job.recipe(), overwrite):
        done = _frames_stored(job)
        if len(job.segments) > 1:
            start = f"goes on after {done} of {total} frames" if done else f"takes {len(job.segments)} segments"
            _log(f"{job.output}: {start}, kept in {store.folder} for --resume")
        try:
            yield done
            if cluster is not None:
                yield from _spread(job, cluster, math.ceil(cluster.slots * share))
            else:
                for numbers in _missing(job):
                    with closing(job.restore(numbers)) as frames:
                        for _ in frames:
                            yield (done := done + 1)
            job.join()
        except BaseException:
            if kept := _frames_stored(job):
                cause = f"{kept} of {total} frames are kept in {store.folder}; the same command with --resume goes on"
                warn(job.output, cause)
            raise


def _log(line: str) -> None:
    logging.getLogger(__name__).info("%s", printable(line))


def _frames_stored(job: SegmentedClip) -> int:
    finished = job.store.finished()
    return sum(len(segment) for number, segment in enumerate(job.segments) if number in finished)


def _missing(job: SegmentedClip, among: range | None = None) -> list[range]:
    """Runs of consecutive segments."""
    numbers = among or range(len(job.segments))
    runs = (list(run) for is_stored, run in groupby(numbers, job.store.finished().__contains__) if not is_stored)
    return [range(run[0], run[-1] + 1) for run in runs]


def _tasks(job: SegmentedClip, workers: int) -> list[range]:
    """As many for each worker, and as few as that allows."""
    runs = _missing(job)
    rounds = math.ceil((job.clip.frame_count - _frames_stored(job)) / (workers * TASK_FRAMES))
    tasks = []
    for run in runs:
        count = min(math.ceil(rounds * workers * len(run) / sum(map(len, runs))), len(run))
        tasks += [run[len(run) * part // count : len(run) * (part + 1) // count] for part in range(count)]
    return tasks


def _spread(job: SegmentedClip, cluster: "Cluster", workers: int) -> Generator[int, None, None]:
    work = partial(_work, job, job.tools())
    tasks = [cluster.submit(partial(work, numbers), job.clip.path) for numbers in _tasks(job, workers)]
    try:
        while wait(tasks, POLL_S).not_done:  # even after a failure: the other tasks' segments are worth keeping
            yield _frames_stored(job)
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        cluster.close()  # before the drafts that its workers are writing are deleted
        raise
    for task in tasks:
        task.result()


def _work(job: SegmentedClip, tools: dict[str, str], numbers: range) -> None:
    """A worker's task. In place of a lost worker, it passes over the segments that that one finished."""
    if differences := [name for name, value in job.tools().items() if value != tools[name]]:
        raise DerainError(f"a worker differs from this machine in its {' and '.join(differences)}")
    for run in _missing(job, numbers):
        for _ in job.restore(run):
            pass
