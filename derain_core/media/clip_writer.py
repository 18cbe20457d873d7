"""Writes a clip as a video file or as a folder of PNGs, with all that its source had besides the picture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av

from derain_core.media.atomic import atomic_output, check_output
from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_losses import losses
from derain_core.media.containers import CONTAINERS, Container
from derain_core.media.encoder import Encoder
from derain_core.media.encoding import choose_encoding
from derain_core.media.faults import FileError, as_file_error, warn_of_losses
from derain_core.media.folders import frame_name, is_folder, stale_frames
from derain_core.media.overlap import write_behind
from derain_core.media.photo_writer import encode_photo
from derain_core.media.remux import remux

WriteFrame = Callable[[Frame], None]
UNWRITABLE = "cannot be written"


def is_frame_output(clip: Clip, path: Path) -> bool:
    return clip.coding.request.as_frames or is_folder(path) or not path.suffix


def check_clip_output(clip: Clip, path: Path, overwrite: bool = False) -> None:
    folder, request = is_frame_output(clip, path), clip.coding.request
    if not folder and path.suffix.lower() not in CONTAINERS:
        raise FileError(path, f"must end in one of {' '.join(CONTAINERS)}, or in / for a folder of PNGs")
    if not folder and CONTAINERS[path.suffix.lower()].codecs:
        choose_encoding(clip, path)
    elif request.codec or request.crf is not None:
        raise FileError(path, f"is {'a folder of PNGs' if folder else 'a GIF'}, which takes no codec or crf")
    check_output(path, overwrite, clip.path, folder)


@contextmanager
def write_clip(clip: Clip, path: str | Path, overwrite: bool = False) -> Iterator[WriteFrame]:
    """Yields a function that takes the new frames of `clip` in order. `path` appears if the block ends cleanly.

    Frames are encoded in a thread, so do not change their pixels afterwards.
    """
    path = Path(path)
    check_clip_output(clip, path, overwrite)
    folder = is_frame_output(clip, path)
    lost: dict[str, None] = {}  # an ordered set
    names: list[str] = []
    with (
        atomic_output(path, overwrite, clip.path, folder) as draft,
        _frame_folder(clip, draft, names, lost) if folder else _video_file(clip, draft, path, lost) as write,
        write_behind(as_file_error(path, UNWRITABLE)(write)) as submit,
    ):
        yield submit
    with as_file_error(path, "keeps frames of the result before"):
        for stale in stale_frames(path, names):
            stale.unlink()
    warn_of_losses(path, lost)


@contextmanager
def _frame_folder(clip: Clip, draft: Path, names: list[str], lost: dict[str, None]) -> Iterator[WriteFrame]:
    def write(frame: Frame) -> None:
        names.append(frame.name or frame_name(len(names)))
        lost.update(dict.fromkeys(encode_photo(frame, draft / names[-1])))

    lost.update(dict.fromkeys(losses(clip, Container("image2"), None)))
    yield write


@contextmanager
def _video_file(clip: Clip, draft: Path, path: Path, lost: dict[str, None]) -> Iterator[WriteFrame]:
    container, encoding = CONTAINERS[path.suffix.lower()], choose_encoding(clip, path)
    picture = draft.with_stem("picture") if container.sound else draft  # a GIF is finished without remuxing
    with as_file_error(path, UNWRITABLE):
        encoder = Encoder(clip, container, encoding, picture)

    def write(frame: Frame) -> None:
        if not encoding.alpha and frame.is_transparent:
            lost["transparency"] = None
        encoder.write(frame)

    lost.update(dict.fromkeys(losses(clip, container, encoding)))
    try:
        yield write
        if encoder.last_tick < 0:
            raise FileError(clip.path, "gave no frames")
        with as_file_error(path, UNWRITABLE):
            encoder.finish()
            if picture != draft:
                remux(picture, encoder.start_s, encoder.end_s, clip, container, draft)
    finally:
        with suppress(av.FFmpegError):  # on a full disk, closing fails too and would hide the first error
            encoder.file.close()
