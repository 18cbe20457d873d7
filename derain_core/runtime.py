"""Device, precision, weights and the way pixels get onto the device and back."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from derain_core import checkpoint
from derain_core.checkpoint import N
from derain_core.errors import DerainError
from derain_core.resources import PARTS


def choose_device(name: str | None = None) -> torch.device:
    """CUDA when there is one, else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in usable:
        raise DerainError(f"device {name!r} is not available; this machine has {', '.join(usable)}")
    return torch.device(name)


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU ×{torch.get_num_threads()}"


def half_precision(device: torch.device) -> torch.autocast:
    """Half precision on CUDA. The networks predict only the rain, so the picture itself never passes through it."""
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


def weights_folder(weights: str | Path | None) -> Path | None:
    """A local folder of checkpoints, or the download of a hub repository."""
    if weights is None:
        return None
    folder = Path(weights)
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(str(weights), allow_patterns="*.safetensors", ignore_patterns="*.state.*"))
        except Exception as error:  # the hub's client raises many unrelated types
            raise DerainError(f"{weights}: neither a folder nor a hub repository that can be reached") from error
    if not any((folder / f"{kind}.safetensors").exists() for kind in PARTS):
        raise DerainError(f"{weights}: holds no Derain checkpoint")
    return folder


def ready(kind: type[N], folder: Path | None, device: torch.device) -> N:
    """A network loaded for inference."""
    network = checkpoint.load(kind, folder).eval().requires_grad_(False)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def batch_pixels(device: torch.device) -> int:
    """How much to run at once. A GPU works faster than Python can start its kernels; a CPU has small caches."""
    return 17_000_000 if device.type == "cuda" else 1_000_000


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Does not wait for the work that is queued on a GPU, which a copy from unpinned memory would."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def download(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Queues the copy to the host. Only the returned function waits for it, so more work can be queued meanwhile."""
    copy = tensor.to("cpu", non_blocking=True)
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
