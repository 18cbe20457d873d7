"""Writes a clip as a video file or as a folder of PNGs, with all that its source had besides the picture."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from derain_core.media.atomic import atomic_output, check_output
from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_losses import losses
from derain_core.media.containers import CONTAINERS, Container, container_of
from derain_core.media.encoder import Clock, Encoder, picture_file
from derain_core.media.encoding import choose_encoding
from derain_core.media.faults import FileError, as_file_error, warn_of_losses
from derain_core.media.folders import frame_name, is_folder, stale_frames
from derain_core.media.overlap import write_behind
from derain_core.media.photo_writer import encode_photo
from derain_core.media.remux import remux

WriteFrame = Callable[[Frame], None]
UNWRITABLE = "cannot be written"


@dataclass
class Draft:
    file: Path  # or a folder of frames
    lost: dict[str, None] = field(default_factory=dict)  # an ordered set
    names: list[str] = field(default_factory=list)  # of the frames in a folder


def is_frame_output(clip: Clip, path: Path) -> bool:
    return clip.coding.request.as_frames or is_frame_name(path)


def is_frame_name(path: Path) -> bool:
    return is_folder(path) or not path.suffix


def check_clip_name(path: Path, folder: bool) -> None:
    if not folder and path.suffix.lower() not in CONTAINERS:
        raise FileError(path, f"must end in one of {' '.join(CONTAINERS)}, or in / for a folder of PNGs")


def check_clip_output(clip: Clip, path: Path, overwrite: bool = False) -> None:
    folder, request = is_frame_output(clip, path), clip.coding.request
    check_clip_name(path, folder)
    if not folder and container_of(path).codecs:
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
    with draft_clip(clip, path, overwrite) as draft, ExitStack() as stack:
        if is_frame_output(clip, path):
            yield stack.enter_context(frame_writer(path, draft))
        else:
            picture, clock = stack.enter_context(with_tracks(clip, path, draft))
            yield stack.enter_context(picture_writer(clip, path, picture, clock))


@contextmanager
def draft_clip(clip: Clip, path: Path, overwrite: bool) -> Iterator[Draft]:
    """Yields the file or folder that becomes `path` if the block ends cleanly, and then names what it lacks."""
    check_clip_output(clip, path, overwrite)
    if folder := is_frame_output(clip, path):
        lost = losses(clip, Container("image2"), None)
    else:
        lost = losses(clip, container_of(path), choose_encoding(clip, path))
    with atomic_output(path, overwrite, clip.path, folder) as file:
        yield (draft := Draft(file, dict.fromkeys(lost)))
    with as_file_error(path, "keeps frames of the result before"):
        for stale in stale_frames(path, draft.names):
            stale.unlink()
    warn_of_losses(path, draft.lost)


def frame_writer(path: Path, draft: Draft) -> AbstractContextManager[WriteFrame]:
    def write(frame: Frame) -> None:
        draft.names.append(frame.name or frame_name(len(draft.names)))
        draft.lost.update(dict.fromkeys(encode_photo(frame, draft.file / draft.names[-1])))

    return write_behind(as_file_error(path, UNWRITABLE)(write))


@contextmanager
def picture_writer(clip: Clip, path: Path, picture: Draft, clock: Clock) -> Iterator[WriteFrame]:
    """Encodes as `path` needs it, into a file that holds only the picture."""
    container, encoding = container_of(path), choose_encoding(clip, path)
    with ExitStack() as stack:
        with as_file_error(path, UNWRITABLE):
            file = stack.enter_context(picture_file(clip, container, picture.file))
            encoder = Encoder(clip, container, encoding, file, clock)

        def write(frame: Frame) -> None:
            if not encoding.alpha and frame.is_transparent:
                picture.lost["transparency"] = None
            file.mux(encoder.encode(frame))

        with write_behind(as_file_error(path, UNWRITABLE)(write)) as submit:
            yield submit
        if clock.last_tick >= 0:
            with as_file_error(path, UNWRITABLE):
                file.mux(encoder.encode(None))
                file.close()


@contextmanager
def with_tracks(clip: Clip, path: Path, draft: Draft) -> Iterator[tuple[Draft, Clock]]:
    """Yields a place for the picture, and the clock to time it by. The source's other tracks then join it."""
    container = container_of(path)
    # A GIF is finished without remuxing.
    picture = Draft(draft.file.with_stem("picture"), draft.lost) if container.sound else draft
    yield picture, (clock := Clock(clip, container))
    if clock.last_tick < 0:
        raise FileError(clip.path, "gave no frames")
    if picture is not draft:
        with as_file_error(path, UNWRITABLE):
            remux(picture.file, clock.start_s, clock.end_s, clip, container, draft.file)
