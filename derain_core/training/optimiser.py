"""Muon (Jordan et al. 2024) for weight matrices, which reaches a given loss in fewer steps, and Adam for the rest.

torch's own Muon takes no convolutions. This one also keeps all state in tensors, for CUDA graphs and safetensors.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

WEIGHT_DECAY = 0.1


def _orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton-Schulz steps that bring every singular value of a batch of matrices near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT, dtype).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Optimiser:
    def __init__(self, network: nn.Module, bfloat16: bool) -> None:
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.parameters = [p for p in network.parameters() if p.requires_grad]
        self.rate = self.parameters[0].new_zeros(())
        # Parameters of one shape are updated together: on a GPU, the number of kernels is the cost.
        self.groups: dict[str, list[Tensor]] = defaultdict(list)
        for parameter in self.parameters:
            self.groups["x".join(map(str, parameter.shape))].append(parameter)
        self.state = {
            f"{moment}.{shape}": torch.zeros_like(torch.stack(group).detach(), memory_format=torch.contiguous_format)
            for shape, group in self.groups.items()
            for moment in ("mean", "square")
        }

    @torch.no_grad()
    def step(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        for shape, group in self.groups.items():
            gradient = torch.stack([p.grad if p.grad is not None else torch.zeros_like(p) for p in group]).nan_to_num(
                0, 0, 0
            )
            weights, mean = torch.stack(group), self.state[f"mean.{shape}"].lerp_(gradient, 0.08)
            if weights.ndim > 2 and min(weights.shape[1], weights[0, 0].numel()) >= 12:
                update = _orthogonalise(mean.lerp(gradient, 0.08).flatten(2), self.dtype)
                # The factor gives the update Adam's size, so that one rate serves both.
                update = (update * (0.2 * max(update.shape[1:]) ** 0.5)).reshape(weights.shape) + WEIGHT_DECAY * weights
            else:
                update = mean / (self.state[f"square.{shape}"].lerp_(gradient**2, 0.01).sqrt() + 1e-10)
            torch._foreach_copy_(group, list(weights - self.rate * update))
