"""Catches what the readers and writers log about a file, such as what it loses."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from derain_core.media.faults import FileError


class _Relay(logging.Handler):
    def __init__(self, listener: Callable[[FileError], None]) -> None:
        super().__init__(logging.WARNING)
        self.listener = listener

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, FileError):
                self.listener(argument)


@contextmanager
def relaying_notices(listener: Callable[[FileError], None]) -> Iterator[None]:
    logger, relay = logging.getLogger("derain_core"), _Relay(listener)
    if not logger.hasHandlers():  # Python prints records by itself only while there is no handler
        logger.addHandler(logging.StreamHandler())
    logger.addHandler(relay)
    try:
        yield
    finally:
        logger.removeHandler(relay)
