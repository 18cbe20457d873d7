"""Which device runs the networks, at what precision, and on how much at once."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Mapping
from functools import cache

import torch

from derain_core.errors import DerainError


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
    """On CUDA, and as bfloat16 on a CPU that has instructions for it.

    The networks predict only the rain, so the picture itself stays in single precision.
    """
    if device.type != "cpu":
        return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")
    capabilities: Callable[[], Mapping[str, bool]] = getattr(torch.cpu, "get_capabilities", dict)  # not in older torch
    return torch.autocast("cpu", torch.bfloat16, enabled=capabilities().get("avx512_bf16", False))


def batch_pixels(device: torch.device) -> int:
    """How much to run at once. A GPU works faster than Python can start its kernels; a CPU has small caches."""
    return 17_000_000 if device.type == "cuda" else 1_000_000
