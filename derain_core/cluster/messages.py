"""What a cluster's client, driver and workers send each other."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from derain_core.errors import DerainError

Task = Callable[[], object]  # it writes its results to the shared disk
START = 0  # the number of the outcome that says that the cluster is there


class Setup(NamedTuple):
    address: str
    device: str | None
    shared: Path  # a folder that every worker must see


class Order(NamedTuple):
    """The tasks stay pickled, so that the driver imports nothing of theirs."""

    number: int
    task: bytes
    again: bytes | None
    file: Path
    losses: int = 0  # of workers that were running it


class Outcome(NamedTuple):
    number: int | None  # None if it only brings notices
    fault: DerainError | None = None
    notices: Sequence[tuple[int, str]] = ()  # logging's level, and a line
    slots: int = 0
