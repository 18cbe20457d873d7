"""The texts that the app makes up: names of results, faults, times and the equivalent command."""

import logging
import math
import re
import shlex
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from derain_core.errors import DerainError
from derain_core.media.containers import CONTAINERS
from derain_core.media.faults import FileError
from derain_core.photo.settings import PhotoSettings


def photo_name(source: Path) -> str:
    return f"{source.stem}_derained.png"


def mask_name(source: Path, tool: str) -> str:
    return f"{source.stem}_{tool}.png"


def clip_name(source: Path, word: str = "derained") -> str:
    return f"{source.stem}_{word}{source.suffix if source.suffix.lower() in CONTAINERS else '.mp4'}"


def fault(error: DerainError) -> str:
    """A visitor knows a file by its name, not by where the server keeps it."""
    if isinstance(error, FileError):
        return str(FileError(Path(error.path.name), error.cause))
    return re.sub("^[a-z]", lambda first: first[0].upper(), str(error))  # λ1 stays λ1


def explain(error: Exception) -> str:
    """For any error, so that none passes in silence."""
    if isinstance(error, DerainError):
        return fault(error)
    logging.getLogger(__name__).error("unforeseen error", exc_info=error)
    return "That failed for a reason that Derain did not foresee. The server's log has the details."


def seconds(count: float) -> str:
    if count < 10:
        return f"{round(count, 1):g} s"
    minutes, rest = divmod(round(count), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


class Stopwatch:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._first: tuple[float, float] | None = None
        self.whole_s = 0.0  # how long the whole job takes at its pace so far

    def elapsed(self) -> str:
        return seconds(time.monotonic() - self._started)

    def left(self, share: float) -> str:
        """A clause for the end of a status. The pace counts from the first call, which leaves loading out of it."""
        now = time.monotonic()
        self._first = then, done_then = self._first or (now, share)
        if not done_then < share < 1:
            return ""
        self.whole_s = (now - then) / (share - done_then)
        return f" · about {seconds(math.ceil(self.whole_s * (1 - share)))} left"


def photo_command(source: Path, settings: PhotoSettings, tools: Iterable[str] = ()) -> str:
    options = {"preset": "fast"} if settings.preset == "fast" else asdict(settings)
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    # Behind "./", a name that starts with a dash is no option.
    folder = "./" if source.name.startswith("-") else ""
    words += [word for tool in tools for word in (f"--{tool}", folder + mask_name(source, tool))]
    return shlex.join(["derain", "photo", folder + source.name, "-o", folder + photo_name(source), *words])
