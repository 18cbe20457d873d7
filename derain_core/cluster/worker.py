"""The process that holds a GPU or some cores, and keeps the networks loaded from task to task."""

import logging
import pickle
import socket
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue

from derain_core.cluster.messages import Outcome
from derain_core.errors import DerainError
from derain_core.runtime import process


class Worker:
    def __init__(self, marker: Path) -> None:
        """`marker` is a folder that the driver made beside the output."""
        process.tune()
        self._marker = marker
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("derain_core").addHandler(QueueHandler(self._records))

    def ready(self) -> None:
        """Returns once this worker has its place on a node, and only while it lives."""

    def run(self, number: int, task: bytes) -> Outcome:
        fault = None
        try:
            if not self._marker.is_dir():  # its results would go to a disk of its own
                cause = "--ray needs a disk that every node has at the same path"
                raise DerainError(f"{socket.gethostname()} does not share {self._marker.parent}: {cause}")
            pickle.loads(task)()
        except DerainError as error:
            fault = error
        records = [self._records.get() for _ in range(self._records.qsize())]
        return Outcome(number, fault, [(record.levelno, record.getMessage()) for record in records])
