"""The one training loop: seeded, resumable, and bounded by time or by steps."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torchvision.utils import save_image

from derain_core.errors import DerainError
from derain_core.media.faults import as_file_error
from derain_core.runtime import checkpoint
from derain_core.training.optimiser import Optimiser
from derain_core.training.selection import Selection
from derain_core.training.tasks import Task

Step = Callable[[], tuple[Tensor, list[Tensor]]]


@dataclass(frozen=True)
class Plan:
    """The run ends after `steps` if given, else after `minutes`, earlier sittings counted in."""

    minutes: float = 10
    steps: int | None = None
    rate: float = 1e-3
    seed: int = 0
    compile: bool = False
    bfloat16: bool = False  # on a CPU; CUDA always uses it
    perceptual: float = 0  # the weight of the estimator's perceptual loss
    save_seconds: float = 30

    def progress(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / (60 * self.minutes)

    def rate_at(self, progress: float) -> float:
        """A short warm-up, a plateau, then a straight line to zero."""
        return self.rate * min(progress / 0.02 + 0.05, 1, (1 - progress) / 0.7)


class _Forward(nn.Module):
    """A task's step as a module, which is what `DistributedDataParallel` averages gradients for."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network, self.forward = task.network, task.step


def _as_graph(step: Step) -> Step:
    """Records a step once and replays it: launching its thousands of small kernels takes longer than running them."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    # The host's draws split the batch among kinds of rain. Each pass gets the same ones, since a new size of FFT
    # cannot be planned while recording.
    for _ in range(3):  # at rate zero; reads the data and tunes the kernels
        with torch.cuda.stream(stream), torch.random.fork_rng([]):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = step()

    def replay() -> tuple[Tensor, list[Tensor]]:
        graph.replay()
        return result

    return replay


def state_file(folder: Path, part: str) -> Path:
    return folder / f"{part}.state.safetensors"


def train(task: Task, plan: Plan, folder: Path) -> None:
    """Trains `task.network`, and keeps its checkpoint, sample pictures and resumable state in `folder`."""
    task.bfloat16 |= plan.bfloat16
    network, optimiser = task.network, Optimiser(task.network, task.bfloat16)
    shared = dist.is_initialized()
    rank = dist.get_rank() if shared else 0
    clock = torch.zeros(2, dtype=torch.float64)  # steps, seconds
    state = {"clock": clock, **optimiser.state, **{f"network.{k}": v for k, v in network.state_dict().items()}}
    state_path = state_file(folder, network.kind)
    folder.mkdir(parents=True, exist_ok=True)
    selection = Selection(task, folder)
    state |= {f"average.{name}": tensor for name, tensor in selection.average.state_dict().items()}
    if state_path.exists():
        with as_file_error(state_path, "cannot be resumed: it is damaged, or of another network"):
            stored = load(state_path.read_bytes())  # not mapped: Windows could then not replace the file
            for name, tensor in state.items():  # a state without an average starts one from its weights
                tensor.copy_(stored[name if name in stored else name.replace("average.", "network.")])
    done, seconds = int(clock[0]), float(clock[1])
    if plan.progress(done, seconds) >= 1:
        print(f"{network.kind}: this budget is already spent; raise it to go on")
        return
    torch.manual_seed(hash((plan.seed, rank, done)) % 2**32)
    task.prepare()
    if rank == 0:
        selection.begin()

    forward = DistributedDataParallel(_Forward(task), find_unused_parameters=True) if shared else task.step

    def step() -> tuple[Tensor, list[Tensor]]:
        network.zero_grad()
        loss, pictures = forward()
        loss.backward()
        optimiser.step()
        return loss.detach(), [picture.detach() for picture in pictures]

    def save(losses: list[float], pictures: list[Tensor]) -> None:
        clock.copy_(torch.tensor([done, seconds], dtype=torch.float64))
        if not (math.isfinite(sum(losses)) and all(tensor.isfinite().all() for tensor in state.values())):
            raise DerainError(f"training diverged by step {done}; the last good weights are kept. Lower --rate")
        share = min(plan.progress(done, seconds), 1)
        checkpoint.write_tensors(state, state_path, {})
        verdict = selection.offer(share)
        if pictures:
            save_image(
                torch.cat([row[:8] for row in pictures]), folder / f"{network.kind}.png", nrow=len(pictures[0][:8])
            )
        loss = sum(losses) / len(losses)
        print(f"{network.kind}: {share:4.0%}  step {done}  {seconds:.0f} s  loss {loss:.5f}{verdict}", flush=True)

    if plan.compile:
        task.compile()
    graphed = task.cuda and task.graphable and not shared
    run = _as_graph(step) if graphed else step
    losses: list[float] = []
    saved = seconds
    while (progress := plan.progress(done, seconds)) < 1:
        began = time.monotonic()
        optimiser.rate.fill_(plan.rate_at(progress))
        for _ in range(min(10, (plan.steps or done + 10) - done) if graphed else 1):  # keeps the device fed
            loss, pictures = run()
            done += 1
            selection.update(done)
            if task.prepare_steps and done % task.prepare_steps == 0 and done != plan.steps:
                task.prepare()
        losses.append(loss.item())
        spent = torch.tensor(time.monotonic() - began, device=loss.device)
        if shared:  # every process must see the same clock, or they would stop at different steps
            dist.broadcast(spent, 0)
        seconds += spent.item()
        if rank == 0 and (seconds - saved > plan.save_seconds or plan.progress(done, seconds) >= 1):
            save(losses, pictures)
            losses, saved = [], seconds
