"""Which weights a run delivers: a running average of them, at its best on the held-out scenes."""

import math
from copy import deepcopy
from pathlib import Path

import torch

from derain_core.runtime import checkpoint
from derain_core.training.tasks import Task

HORIZON = 0.1  # the share of the steps so far that the average looks back over
VALIDATIONS = 20  # in a run, at most


class Selection:
    def __init__(self, task: Task, folder: Path) -> None:
        self.network, self.folder = task.network, folder
        self.average = deepcopy(task.network).requires_grad_(False)
        self.task = task.held_out(self.average)
        self.best, self.due = math.inf, 0.0

    def begin(self) -> None:
        """Scores the checkpoint that is there. An earlier sitting's score may be of other material."""
        if self.task.scenes.empty:
            return
        if not (self.folder / self.network.file_name()).exists():
            self._store()
        self.task.network = checkpoint.load(type(self.network), self.folder).to(self.task.scenes.device)
        self.task.prepare()
        self.best, self.task.network = self.task.validate(), self.average
        print(f"{self.network.kind}: validation {self.best:.5f} to beat", flush=True)

    @torch.no_grad()
    def update(self, step: int) -> None:
        weight = 1 / max(HORIZON * step, 1)
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), weight)

    def offer(self, progress: float) -> str:
        """Stores the average if it is the best so far, or if there is too little material to tell. Says what it did."""
        if self.task.scenes.empty:
            self._store()
            return ""
        if progress < self.due:
            return ""
        self.due, score = min(progress + 1 / VALIDATIONS, 1), self.task.validate()
        if not score < self.best:
            return f"  validation {score:.5f}"
        self.best = score
        self._store()
        return f"  validation {score:.5f}, stored"

    def _store(self) -> None:
        self.task.finish()
        checkpoint.store(self.average, self.folder)
