"""Checkpoints: safetensors files that carry their kind, format version and configuration."""

import json
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn
from torch.overrides import TorchFunctionMode

from derain_core.errors import DerainError
from derain_core.media.atomic import atomic_output
from derain_core.media.faults import is_there
from derain_core.media.folders import is_folder
from derain_core.runtime.resources import PARTS, shipped

FORMAT_VERSION = 1


class Network(nn.Module):
    """A module that can be rebuilt from `config`, its constructor's arguments."""

    kind: ClassVar[str]

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.config = config

    @classmethod
    def file_name(cls) -> str:
        return f"{cls.kind}.safetensors"


class _Uninitialised(TorchFunctionMode):
    """Skips random initialisation. On the meta device it would import SymPy, a sixth of a `derain photo` call."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def write_tensors(tensors: dict[str, torch.Tensor], path: Path, metadata: dict[str, str]) -> None:
    """An interrupted run keeps its previous file."""
    with atomic_output(path, overwrite=True) as draft:
        draft.write_bytes(
            save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata)
        )


def store(network: Network, folder: Path) -> Path:
    """Writes half precision, which halves the file and costs no measurable quality."""
    path = folder / network.file_name()
    metadata = {"kind": network.kind, "version": str(FORMAT_VERSION), "config": json.dumps(network.config)}
    write_tensors({name: tensor.half() for name, tensor in network.state_dict().items()}, path, metadata)
    return path


def load[N: Network](kind: type[N], folder: Path | None = None) -> N:
    """The network from `folder`, or the shipped one: people may train just one part."""
    path = shipped("checkpoints") / kind.file_name()
    if folder and is_there(folder / path.name):
        path = folder / path.name
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind.kind:
                raise DerainError(f"{path}: not a Derain {kind.kind} checkpoint")
            if int(metadata["version"]) > FORMAT_VERSION:
                raise DerainError(f"{path}: format version {metadata['version']} needs a newer Derain")
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118 (not a dict)
        with torch.device("meta"), _Uninitialised():  # allocates nothing for a forged size
            network = kind(**json.loads(metadata["config"]))
        network.load_state_dict(tensors, assign=True)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DerainError(f"{path}: damaged checkpoint ({str(error).splitlines()[0]})") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise DerainError(f"{path}: damaged checkpoint (it holds values that are not finite)")
    return network


def weights_folder(weights: str | Path | None) -> Path | None:
    """A local folder of checkpoints, or the download of a hub repository."""
    if weights is None:
        return None
    folder = Path(weights)
    if not is_folder(folder):
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(str(weights), allow_patterns="*.safetensors", ignore_patterns="*.state.*"))
        except Exception as error:  # the hub's client raises many unrelated types
            raise DerainError(f"{weights}: neither a folder nor a hub repository that can be reached") from error
    if not any(is_there(folder / f"{kind}.safetensors") for kind in PARTS):
        raise DerainError(f"{weights}: holds no Derain checkpoint")
    return folder


def ready[N: Network](kind: type[N], folder: Path | None, device: torch.device) -> N:
    """A network loaded for inference."""
    network = load(kind, folder).eval().requires_grad_(False)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
