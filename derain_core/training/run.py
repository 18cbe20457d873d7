"""Sets up the device, the processes, the data and the network for one training run."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

from derain_core.errors import DerainError
from derain_core.runtime import checkpoint
from derain_core.runtime.checkpoint import weights_folder
from derain_core.runtime.devices import choose_device
from derain_core.training.fusion import FusionTask
from derain_core.training.loop import Plan, state_file, train
from derain_core.training.prompts import PromptTask
from derain_core.training.scenes import Scenes, Sources
from derain_core.training.tasks import EstimatorTask, PriorTask, Task, VideoTask

TASKS: dict[str, type[Task]] = {
    "estimator": EstimatorTask,
    "fusion": FusionTask,
    "prior": PriorTask,
    "prompts": PromptTask,
    "video": VideoTask,
}


def train_part(
    part: str,
    sources: Sources,
    plan: Plan,
    folder: Path,
    device: str | None = None,
    start: str | None = None,
    config: dict[str, object] | None = None,
) -> None:
    """Trains from `start` (a folder, a hub repository or "shipped"), else from scratch with `config`."""
    task = TASKS[part]
    if plan.perceptual and task is not EstimatorTask:
        raise DerainError("--perceptual is for the estimator")
    result = folder / task.network_type.file_name()
    in_place = start is not None and Path(start).resolve() == folder.resolve()
    if result.exists() and not (in_place or state_file(folder, task.network_type.kind).exists()):
        raise DerainError(f"{result}: already exists, with no run to resume; choose another -o, or --start from there")
    target = choose_device(device)
    if target.type not in task.shapes:
        raise DerainError(f"training runs on CUDA or the CPU, not on {target.type}")
    if folder.exists() and not folder.is_dir():
        raise DerainError(f"{folder}: is a file; -o must be a folder")
    if "LOCAL_RANK" in os.environ:  # under torchrun or accelerate
        if target.type == "cuda":
            target = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl" if target.type == "cuda" else "gloo")
    if target.type == "cuda" and target.index is not None:
        torch.cuda.set_device(target)  # streams and graphs are made on the current device, whatever the tensors' is
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(plan.seed)  # every process starts from the same weights
    if start:
        network = checkpoint.load(task.network_type, None if start == "shipped" else weights_folder(start))
    else:
        network = task.network_type(**(config or {}))
    network.to(target, memory_format=torch.channels_last)  # type: ignore[call-overload]
    options = {"perceptual": plan.perceptual} if plan.perceptual else {}
    train(task(network, Scenes(sources, target, plan.seed), **options), plan, folder)
    if dist.is_initialized():
        dist.destroy_process_group()
