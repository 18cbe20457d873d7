"""Photos as tensors and float arrays, which come back in their own shape and type, and on their own device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.jobs.photo import Masks
from derain_core.media.photo import check_channels, check_photo_size
from derain_core.photo import pyramid
from derain_core.photo.retouch import check_masks, fill
from derain_core.runtime import transfer

Restore = Callable[[Tensor], Tensor]  # 1×3×H×W, on any device
OVERSHOOT = 0.25  # beyond [0, 1]. Resampling leaves some; levels up to 255 and normalised values have more.
LEVELS = (torch.uint8, torch.uint16)


def derain(source: Tensor | np.ndarray, restore: Restore, masks: Masks) -> Tensor | np.ndarray:
    pictures = _checked(source)
    check_masks(masks, pictures.shape[-2:], None)
    results = _restore_each(pictures, restore, masks)
    return results if isinstance(source, Tensor) else _to_array(results).reshape(source.shape).astype(source.dtype)


def gpu_of(source: Tensor | np.ndarray) -> str | None:
    return str(source.device) if isinstance(source, Tensor) and source.is_cuda else None


def to_levels(source: Tensor | np.ndarray) -> np.ndarray:
    """One picture as an H×W×C array that a file can hold. Floats get 16 bits."""
    if (picture := _checked(source)).ndim != 3:
        raise DerainError("a batch can be neither a mask nor one file; pass its pictures one by one")
    if picture.is_floating_point():
        return transfer.to_levels(picture.float(), np.dtype(np.uint16)).cpu().numpy()
    return _to_array(picture)


def mask_levels(mask: Tensor | np.ndarray) -> np.ndarray:
    """A mask's tensor may also be H×W, or boolean."""
    if isinstance(mask, Tensor):
        mask = mask.float() if mask.dtype == torch.bool else mask
        mask = mask[None] if mask.ndim == 2 else mask
    return to_levels(mask)


def _to_array(picture: Tensor) -> np.ndarray:
    return picture.movedim(0, -1).cpu().numpy()


def _checked(source: Tensor | np.ndarray) -> Tensor:
    """As C×H×W or N×C×H×W."""
    if isinstance(source, np.ndarray):
        check_channels(source)
        native = np.atleast_3d(source).astype(f"f{min(source.itemsize, 8)}", order="C")
        source = torch.from_numpy(native).movedim(-1, 0)
    pictures, shape = source.detach(), tuple(source.shape)
    if len(shape) not in (3, 4) or not 1 <= shape[-3] <= 4 or 0 in shape[-2:]:
        raise DerainError(f"a tensor must be C×H×W or N×C×H×W with 1 to 4 channels, not {shape}")
    check_photo_size(*shape[-2:])
    if not (pictures.is_floating_point() or pictures.dtype in LEVELS):
        raise DerainError(f"a tensor must hold floats, uint8 or uint16, not {pictures.dtype}")
    if pictures.is_floating_point() and pictures.numel():
        low, high = (float(bound) for bound in pictures.aminmax())
        if not -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
            raise DerainError(f"float pixels must be from 0 to 1, not from {low:.3g} to {high:.3g}")
    return pictures


def _restore_each(pictures: Tensor, restore: Restore, masks: Masks) -> Tensor:
    """Alpha stays, and so does grey."""
    results, colours = pictures.clone(), 3 if pictures.shape[-3] > 2 else 1
    keep = torch.from_numpy(masks["keep"]).to(pictures.device) if "keep" in masks else None
    for picture in results if results.ndim == 4 else [results]:
        original = picture[:colours]
        result = restore(original.expand(1, 3, -1, -1))[0, :colours].to(pictures.device)
        if "erase" in masks:
            result = _filled(result, masks["erase"])
        original.copy_(result if keep is None else torch.where(keep, original, result))
    return results


def _filled(picture: Tensor, mask: np.ndarray) -> Tensor:
    """OpenCV fills, on the host. It takes floats for levels, so they go at the scale of 16 bits."""
    scale = 65535 if picture.is_floating_point() else torch.iinfo(picture.dtype).max
    fill(levels := _to_array(pyramid.unit(picture) * scale), mask)
    filled = torch.from_numpy(levels).movedim(-1, 0).to(picture.device).clamp(0, scale)
    filled = filled / scale if picture.is_floating_point() else filled.round()
    return torch.where(torch.from_numpy(mask).to(picture.device), filled.to(picture.dtype), picture)
