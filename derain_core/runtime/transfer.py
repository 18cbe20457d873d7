"""How pixels get onto the device and back."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Does not wait for the work that is queued on a GPU, which a copy from unpinned memory would."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def download(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Queues the copy to the host. Only the returned function waits for it, so more work can be queued meanwhile."""
    copy = tensor.to("cpu", non_blocking=tensor.is_cuda)  # only CUDA has the event to wait for
    arrival = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None

    def wait() -> np.ndarray:
        if arrival is not None:
            arrival.synchronize()
        return copy.numpy()

    return wait


def to_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """H×W×3 or N×H×W×3, uint8 or uint16, to N×3×H×W in [0, 1]."""
    pictures = upload(pixels, device).view(-1, *pixels.shape[-3:]).permute(0, 3, 1, 2)
    return pictures.float().div_(np.iinfo(pixels.dtype).max)


def to_levels(pictures: Tensor, dtype: np.dtype) -> Tensor:
    """…×3×H×W to …×H×W×3 of `dtype`, still on the device."""
    levels = pictures.clamp(0, 1).mul_(np.iinfo(dtype).max).round_().movedim(-3, -1)
    return levels.to(getattr(torch, dtype.name), memory_format=torch.contiguous_format)
