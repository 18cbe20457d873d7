"""Binary file objects as inputs and outputs: standard input and output among them."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from derain_core.media.faults import SPOOL, FileError, as_file_error

CHUNK_BYTES = 1 << 20


class ClosedPipe(FileError):
    """Whoever was reading the output has stopped."""


def standard_input() -> BinaryIO:
    return _standard(sys.stdin, "rb", "standard input")


def standard_output() -> BinaryIO:
    return _standard(sys.stdout, "wb", "standard output")


def _standard(stream: object, mode: str, name: str) -> BinaryIO:
    """Unbuffered, as Python cannot exit while a thread waits inside the buffered one."""
    with as_file_error(Path(name), "is not open"):
        file = io.FileIO(stream.fileno(), mode, closefd=False)  # type: ignore[attr-defined]
    if file.isatty():
        raise FileError(Path(name), "is a terminal; connect it to a pipe or a file")
    file.name = name
    return file


def name_of(file: BinaryIO) -> Path:
    name = getattr(file, "name", None)
    return Path((isinstance(name, str) and Path(name).name[-60:].strip(".")) or "the file object")


def is_seekable(file: BinaryIO) -> bool:
    """Then it has an end."""
    with as_file_error(name_of(file), "cannot be read"):
        return hasattr(file, "seekable") and file.seekable()


def check_distinct(source: object, output: object) -> None:
    """A shell's redirection, or `open`, may have put the input's own file on the other side."""
    ends = [_status(each) for each in (source, output)]
    if ends[0] and ends[1] and os.path.samestat(ends[0], ends[1]) and stat.S_ISREG(ends[0].st_mode):
        name = output if isinstance(output, Path) else name_of(output)  # type: ignore[arg-type]
        raise FileError(name, "is the input, which is never overwritten")


def _status(file: object) -> os.stat_result | None:
    with suppress(OSError, ValueError, AttributeError):  # most objects have no file
        return file.stat() if isinstance(file, Path) else os.fstat(file.fileno())  # type: ignore[attr-defined]
    return None


def read_some(file: BinaryIO) -> bytes:
    """What has come so far, without waiting for a full buffer. Empty at the end."""
    with as_file_error(name_of(file), "cannot be read"):
        data = getattr(file, "read1", file.read)(CHUNK_BYTES)
    if not isinstance(data, bytes):
        raise FileError(name_of(file), "must be open in binary mode, and blocking")
    return data


def write_all(file: BinaryIO, data: bytes) -> None:
    with as_file_error(name_of(file), "cannot be written"):
        try:
            while isinstance(file, io.RawIOBase) and data:  # it may take only a part
                data = data[file.write(data) or 0 :]
            if data:
                file.write(data)
            getattr(file, "flush", bool)()
        except BrokenPipeError:
            raise ClosedPipe(name_of(file), "was closed by its reader") from None


@contextmanager
def _spool(name: Path, home: Path | None) -> Iterator[Path]:
    with as_file_error(home or name, "cannot be written"):
        folder = TemporaryDirectory(SPOOL, ".derain-", home)
    with folder:
        yield Path(folder.name, name)


@contextmanager
def spooled_input(file: BinaryIO, home: Path | None = None, most_bytes: int | None = None) -> Iterator[Path]:
    """A copy of the rest of `file`, so that it passes through the same readers and checks as any other."""
    with _spool(name_of(file), home) as path:
        with as_file_error(path, "cannot be stored"), path.open("wb") as copy:
            while data := read_some(file):
                copy.write(data)
                if most_bytes and copy.tell() > most_bytes:
                    raise FileError(path, f"is over the limit of {most_bytes / 1e9:g} GB")
        yield path


@contextmanager
def spooled_output(file: BinaryIO, suffix: str) -> Iterator[Path]:
    """A free name. What is written there goes to `file`, if the block ends cleanly."""
    with _spool(name_of(file).with_suffix(suffix), None) as path:
        yield path
        with path.open("rb") as result:
            while data := result.read(CHUNK_BYTES):
                write_all(file, data)
