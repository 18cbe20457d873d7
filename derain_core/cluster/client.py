"""The caller's side of a cluster.

Ray's driver is a child process, since Ray takes over signal handlers, hooks and environment variables, and ends its
process when it loses the cluster. The two exchange pickles over the child's standard input and output.
"""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock, Thread
from typing import IO, Self, cast

from derain_core.cluster.messages import START, Order, Outcome, Setup, Task
from derain_core.errors import DerainError
from derain_core.media.atomic import nearest_folder

STOP_S = 30


class Cluster:
    """Connects when it is first needed. `output` lies on the disk that every worker must see."""

    def __init__(self, address: str, device: str | None, output: Path) -> None:
        if not (isinstance(address, str) and address):
            raise DerainError(f"ray must be local, auto or a cluster's HOST:PORT, not {address!r}")
        if device not in (None, "cpu", "cuda"):
            raise DerainError(f"Ray shares out the GPUs, so device must be cpu or cuda, not {device!r}")
        if find_spec("ray") is None:
            raise DerainError("--ray needs Ray: pip install '.[ray]' in Derain's folder, on Python 3.14 or earlier")
        self._setup, self._stack = Setup(address, device, nearest_folder(output)), ExitStack()
        self._waiting: dict[int, Future[int]] = {START: Future()}
        self._numbers, self._lock = count(START + 1), Lock()
        self._failure: DerainError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the workers. Tasks that have not ended fail."""
        self._stack.close()

    @cached_property
    def slots(self) -> int:
        """How many tasks run at once."""
        started, log = self._waiting[START], self._stack.enter_context(TemporaryFile())  # noqa: SIM115
        # In a session of its own, so that Ctrl-C reaches only us. It ends with its input, and so if we are killed.
        self._driver = subprocess.Popen(
            [sys.executable, "-m", "derain_core.cluster.driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=Path(__file__).parent,  # not the user's folder, as Ray puts it on its workers' import path
            env=os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)},
            start_new_session=True,
        )
        (listener := Thread(target=self._listen, args=[log], name="derain-cluster")).start()
        self._stack.callback(self._stop, listener)
        self._send(self._setup)
        return started.result()

    def submit(self, task: Task, file: Path, again: Task | None = None) -> Future[int]:
        """A lost worker's task runs again, or `again` does. If that keeps happening, it is a fault of `file`."""
        assert self.slots
        with self._lock:
            if self._failure:
                raise self._failure
            future = self._waiting[number := next(self._numbers)] = Future()
        self._send(Order(number, pickle.dumps(task), pickle.dumps(again) if again else None, file))
        return future

    def each[T](self, work: Callable[[T], None], items: Iterable[T]) -> Generator[None, None, None]:
        """Calls `work`, which submits tasks, from enough threads to keep the workers busy. Yields after each item."""
        with ThreadPoolExecutor(2 * self.slots, "derain-file") as threads:
            try:
                for future in as_completed([threads.submit(work, item) for item in items]):
                    yield future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.close()  # or the threads would wait for their tasks
                raise

    def _send(self, message: Setup | Order) -> None:
        with self._lock, suppress(OSError, ValueError):  # the driver has ended, which `_listen` reports
            pipe = cast(IO[bytes], self._driver.stdin)
            pipe.write(pickle.dumps(message))
            pipe.flush()

    def _listen(self, log: IO[bytes]) -> None:
        with cast(IO[bytes], self._driver.stdout) as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._take(pickle.load(pipe))
        log.seek(0)
        lines = log.read().decode(errors="replace").strip().splitlines()
        detail = f" ({lines[-1].strip()[:200]})" if lines else ""
        with self._lock:
            self._failure = DerainError(f"the Ray cluster at {self._setup.address} was lost{detail}")
            for future in self._waiting.values():
                future.set_exception(self._failure)

    def _take(self, outcome: Outcome) -> None:
        for level, line in outcome.notices:
            logging.getLogger(__name__).log(level, "%s", line)
        if outcome.number is None:
            return
        future = self._waiting.pop(outcome.number)
        if outcome.fault:
            future.set_exception(outcome.fault)
        else:
            future.set_result(outcome.slots)

    def _stop(self, listener: Thread) -> None:
        with suppress(OSError):
            cast(IO[bytes], self._driver.stdin).close()
        try:
            self._driver.wait(STOP_S)
        except subprocess.TimeoutExpired:
            self._driver.kill()
            self._driver.wait()
        listener.join()
