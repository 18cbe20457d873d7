"""Device, precision, weights and the way pixels get onto the device and back."""

import logging
import os
import re
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from derain_core import checkpoint
from derain_core.checkpoint import N
from derain_core.errors import DerainError
from derain_core.resources import PARTS


def choose_device(name: str | None = None) -> torch.device:
    """By default the first CUDA GPU that can run, else the CPU. Apple's GPU has to be asked for."""
    if name == "cpu":  # looking at the GPUs would start CUDA
        return torch.device(name)
    gpus = _cuda_names()
    if name is None:
        if not gpus and (reason := _why_not_cuda()):
            _say_once(f"Derain runs on the CPU: {reason}")
        return torch.device(gpus[0] if gpus else "cpu")
    usable = ["cpu", *gpus, *(["mps"] if torch.backends.mps.is_available() else [])]
    if name not in usable:
        reason = _why_not_cuda() if name.startswith("cuda") else None
        raise DerainError(f"device {name!r} is not available; {reason or 'this machine has ' + ', '.join(usable)}")
    if name == "mps":
        _say_once("Derain is untested on Apple's GPU. If it fails or looks wrong, use --device cpu.")
    return torch.device(name)


def _cuda_names() -> list[str]:
    names = [f"cuda:{index}" for index in _cuda_indices() if _has_kernels(index)]
    return ["cuda", *names] if "cuda:0" in names else names


def _cuda_indices() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_available() else 0)


def _has_kernels(index: int) -> bool:
    """Machine code (sm_86) runs on later GPUs of its generation, and PTX (compute_86) on all later ones."""
    major, minor = torch.cuda.get_device_capability(index)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not builds or any(  # ROCm lists neither
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in builds
    )


def _why_not_cuda() -> str | None:
    """What keeps an NVIDIA GPU idle, if the machine has one."""
    build, advice = f"PyTorch {torch.__version__}", "docs/install.md says how to get one that fits"
    for index in _cuda_indices():
        if not _has_kernels(index):
            return f"{build} has no kernels for the {torch.cuda.get_device_name(index)}; {advice}"
    if torch.cuda.is_available() or "CUDA_VISIBLE_DEVICES" in os.environ or not shutil.which("nvidia-smi"):
        return None
    if torch.version.cuda is None:
        return f"there is an NVIDIA driver, but {build} was built without CUDA; {advice}"
    return f"the NVIDIA driver shows no GPU, or is too old for {build} and its CUDA {torch.version.cuda}; {advice}"


@cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def describe(device: torch.device) -> str:
    if device.type == "mps":
        return "Apple GPU (untested)"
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
