"""Ends jobs between two steps when the server stops. Exiting in mid-step would abort torch, or orphan an ffmpeg."""

from contextlib import closing
from threading import Event, Lock

from derain_core.errors import DerainError
from derain_core.ui.engine import Stream, T

PATIENCE_S = 30  # a step can be a long download

_stepping, _ending = Lock(), Event()


def interruptible(job: Stream[T]) -> Stream[T]:
    with closing(job):
        while True:
            with _stepping:
                if _ending.is_set():
                    job.close()
                    raise DerainError("the server is shutting down")
                result = next(job, None)
            if result is None:
                return
            yield result


def end_jobs() -> None:
    _ending.set()
    if _stepping.acquire(timeout=PATIENCE_S):
        _stepping.release()
