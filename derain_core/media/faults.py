"""Faults and losses, each as one line that names the file."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from derain_core.errors import DerainError
from derain_core.media.text import printable

SPOOL = "-spool.partial"  # ends the name of a folder whose file stands in for a file object


class FileError(DerainError):
    """A fault of one file, which a batch can go on past."""

    def __init__(self, path: Path, cause: str) -> None:
        path = Path(path.name) if str(Path(path).parent).endswith(SPOOL) else path
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.cause}")


@contextmanager
def as_file_error(path: Path, fault: str) -> Iterator[None]:
    """Reports any failure inside as a `fault` of `path`. Decoders raise nearly every type on damaged data."""
    try:
        yield
    except DerainError:
        raise
    except Exception as error:
        detail = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if error.args and isinstance(error.args[0], bytes):  # LibRaw's
            detail = error.args[0].decode(errors="replace")
        raise FileError(path, f"{fault} ({' '.join(detail.split())})") from error


def warn(path: Path, cause: str) -> None:
    """For what the user must know of a job that still succeeds."""
    logging.getLogger("derain_core.media").warning("%s", FileError(path, cause))


def warn_of_losses(output: Path, lost: Iterable[str]) -> None:
    if names := ", ".join(dict.fromkeys(lost)):
        warn(output, f"is written without the source's {names}")


def is_there(path: Path) -> bool:
    """`Path.exists` answers False for a name that is too long, or lies in a closed folder. This names the cause."""
    with as_file_error(path, "cannot be reached"):
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
    return True


def check_input(path: Path) -> None:
    with as_file_error(path, "cannot be read"):
        size = path.stat().st_size
        if not path.is_file():
            raise FileError(path, "is not a file")
        if size == 0:
            raise FileError(path, "is empty")
        path.open("rb").close()
