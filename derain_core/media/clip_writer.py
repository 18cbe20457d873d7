"""Writes a clip as a video file or as a folder of PNGs, with all that its source had besides the picture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import av

from derain_core.media.atomic import atomic_output, check_output
from derain_core.media.clip import Clip, Frame
from derain_core.media.containers import CONTAINERS
from derain_core.media.encoder import Encoder
from derain_core.media.faults import FileError, blame
from derain_core.media.overlap import write_behind
from derain_core.media.photo_writer import encode_photo
from derain_core.media.remux import remux

WriteFrame = Callable[[Frame], None]
UNWRITABLE = "cannot be written"


def check_clip_output(clip: Clip, path: Path, overwrite: bool = False) -> None:
    if not _is_folder(path) and path.suffix.lower() not in CONTAINERS:
        raise FileError(path, f"must end in one of {' '.join(CONTAINERS)}, or have no suffix for a folder of PNGs")
    check_output(path, overwrite, clip.path, _is_folder(path))


@contextmanager
def write_clip(clip: Clip, path: str | Path, overwrite: bool = False) -> Iterator[WriteFrame]:
    """Yields a function that takes the new frames of `clip` in order. `path` appears if the block ends cleanly.

    Frames are encoded in a thread, so do not change their pixels afterwards.
    """
    path = Path(path)
    check_clip_output(clip, path, overwrite)
    folder = _is_folder(path)
    with (
        atomic_output(path, overwrite, clip.path, folder) as draft,
        _frame_folder(draft) if folder else _video_file(clip, draft, path) as write,
        write_behind(blame(path, UNWRITABLE)(write)) as submit,
    ):
        yield submit


def _is_folder(path: Path) -> bool:
    return path.is_dir() or not path.suffix


@contextmanager
def _frame_folder(draft: Path) -> Iterator[WriteFrame]:
    numbers = count(1)
    yield lambda frame: encode_photo(frame, draft / (frame.name or f"{next(numbers):06}.png"))


@contextmanager
def _video_file(clip: Clip, draft: Path, path: Path) -> Iterator[WriteFrame]:
    container = CONTAINERS[path.suffix.lower()]
    picture = draft.with_stem("picture") if container.sound else draft  # a GIF is finished without remuxing
    with blame(path, UNWRITABLE):
        encoder = Encoder(clip, container, picture)
    try:
        yield encoder.write
        if encoder.last_tick < 0:
            raise FileError(clip.path, "gave no frames")
        with blame(path, UNWRITABLE):
            encoder.finish()
            if picture != draft:
                remux(picture, encoder.start_s, encoder.end_s, clip, container, draft)
    finally:
        with suppress(av.FFmpegError):  # on a full disk, closing fails too and would hide the first error
            encoder.file.close()
