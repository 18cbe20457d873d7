"""The public call for frames in memory."""

from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from derain_core import jobs
from derain_core.api.arguments import Mask, read_mask
from derain_core.errors import DerainError
from derain_core.media.clip import check_frame_size
from derain_core.video.controls import Controls


def derain_frames(
    frames: Iterable[np.ndarray | Image.Image],
    *,
    keep: Mask | None = None,
    strength: float = 1.0,
    device: str | None = None,
    weights: str | Path | None = None,
) -> Generator[np.ndarray, None, None]:
    """Takes the rain out of a clip's frames as they come, and yields one array for each, a few frames later.

    Frames are H×W×3 RGB, uint8 or uint16, all alike. Each is copied, so a camera may reuse its buffer.
    """
    if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
        raise DerainError(f"frames must be an iterable of pictures, not {type(frames).__name__}")
    controls = Controls(strength, None if keep is None else read_mask(keep, "keep"))
    results = jobs.video_derainer(device, weights).stream(_checked(frames), strength=strength, keep=controls.keep)
    return (result.pixels for result in results)


def _checked(frames: Iterable[np.ndarray | Image.Image]) -> Iterator[np.ndarray]:
    first = None
    for index, frame in enumerate(frames):
        if not isinstance(frame, np.ndarray | Image.Image):
            raise DerainError(f"frame {index} must be a NumPy array or a Pillow image, not {type(frame).__name__}")
        pixels = np.array(frame.convert("RGB") if isinstance(frame, Image.Image) else frame, order="C")
        kind = f"{'×'.join(map(str, pixels.shape))} {pixels.dtype}"
        if pixels.shape[2:] != (3,) or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
            raise DerainError(f"frame {index} must be H×W×3 uint8 or uint16, not {kind}")
        if kind != (first := first or kind):
            raise DerainError(f"frame {index} is {kind}, but the first was {first}")
        check_frame_size(Path(f"frame {index}"), pixels.shape[1], pixels.shape[0])
        yield pixels
