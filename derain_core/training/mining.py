"""Hard negatives: the dry crops that an estimator takes most from, which training then shows more often."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from derain_core.photo.networks import BALANCED
from derain_core.training.scenes import Scenes
from derain_core.training.synthesis.crops import CropBank, view
from derain_core.training.synthesis.decoys import with_decoys
from derain_core.training.synthesis.draws import Draws

# By device type: how many crops are searched at once and in all, and the share with a newly drawn lookalike.
BATCH, SEARCHED, DRAWN = {"cpu": 16, "cuda": 256}, {"cpu": 2400, "cuda": 7680}, {"cpu": 0.2, "cuda": 0.1}
PER_PHOTO = 2  # crops, at most
HARDEST = 0.12  # the share that is kept


def _pixels(pictures: Tensor) -> np.ndarray:
    return (pictures * 255).round().byte().movedim(1, -1).contiguous().cpu().numpy()


def _suspects(scenes: Scenes, size: int) -> Tensor:
    """Dry crops to search (N×3×size×size), with more kinds of lookalike than the photos alone have."""
    count = BATCH[scenes.device.type]
    crops, draws, drawn = scenes.clean(count, size), Draws(count, scenes.device), int(DRAWN[scenes.device.type] * count)
    with ThreadPoolExecutor() as pool:
        decoys = [[decoy] for decoy in pool.map(with_decoys, _pixels(crops[:drawn, 0]), scenes.rng.spawn(drawn))]
    crops[:drawn] = CropBank(decoys, scenes.device).crops(Draws(drawn, scenes.device), size)
    # Turned, fur and grass of any direction can fall as rain does.
    turned = view(crops, size, draws.uniform(0, 6.3), draws.uniform(1, 1.1), draws.uniform(channels=2))
    return torch.where(draws.chance(0.25), turned, crops)[:, 0]


@torch.no_grad()
def mine(scenes: Scenes, estimator: Callable[[Tensor, int, int], Tensor], size: int) -> None:
    """Replaces `scenes.hard`."""
    scored: list[tuple[float, np.ndarray]] = []
    while len(scored) < min(PER_PHOTO * scenes.photo_count, SEARCHED[scenes.device.type]):
        crops = _suspects(scenes, size)
        taken = estimator(crops, BALANCED, 1).square().flatten(1).mean(1)
        scored += zip(taken.tolist(), _pixels(crops), strict=True)
    scored.sort(key=lambda pair: -pair[0])
    hard = CropBank([[crop] for _, crop in scored[: round(HARDEST * len(scored))]], scenes.device)
    scenes.hard = scenes.hard or hard
    scenes.hard.pixels.copy_(hard.pixels)  # in place, since a CUDA graph holds the address
