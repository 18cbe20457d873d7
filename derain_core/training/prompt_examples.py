"""What the prompts learn from: CLIP's embeddings of wet and dry pictures, labelled by rule."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from derain_core.datasets import material
from derain_core.media.photo_reader import read_pixels
from derain_core.photo import pyramid
from derain_core.photo.energies import overall
from derain_core.photo.estimate import TILE, Estimator
from derain_core.photo.image_encoder import SIDE, ImageEncoder
from derain_core.photo.mosaic import VIEWED_PIXELS, Mosaic, overview
from derain_core.photo.networks import RainEstimator
from derain_core.runtime import checkpoint, tiling, transfer
from derain_core.training.mining import mine
from derain_core.training.scenes import Scenes

VIEWS_PER_RAINY_PHOTO = 3
MOST_OF_A_KIND, LEAST_OF_A_KIND = 600, 8  # of dry photos, of hard dry crops and of rendered rain
SIZE = 320
STILL_RAINY = 0.6  # the label of a real photo after `fast`, which mostly leaves some rain
JUST_VISIBLE = 0.01  # RMS of rendered rain that is labelled half rainy
KIND_WEIGHTS = {"real": 0.25, "rendered": 0.3, "dry": 0.2, "hard": 0.25}
VIEW_WEIGHTS = (4, 2, 0.5, 0.5, 0.5, 0.5, 2, 0.5, 0.5, 0.5, 0.5)  # overall; then mosaic and quarters, before and after


class Examples(NamedTuple):
    embeddings: Tensor
    labels: Tensor
    weights: Tensor  # with a mean of 1


def _part(picture: Tensor) -> Tensor:
    """A random part, at a random size and perhaps mirrored: a close-up has no umbrellas to go by."""
    side = int(min(picture.shape[-2:]) * (0.45 + 0.4 * float(torch.rand(())))) + 1
    top, left = (int(torch.randint(max(length - side, 0) + 1, ())) for length in picture.shape[-2:])
    size = min(max(int(side * (1 + float(torch.rand(())))), SIDE), 448)
    part = F.interpolate(picture[..., top : top + side, left : left + side], size, mode="bicubic", antialias=True)
    return (part.flip(-1) if torch.rand(()) < 0.5 else part).clamp(0, 1)


def _pictures(scenes: Scenes) -> Iterator[tuple[str, Tensor, Tensor | None]]:
    """Kind, picture, and its clean twin if it has one."""

    def viewed(pixels: np.ndarray) -> Tensor:
        picture = transfer.to_tensor(pixels, scenes.device)
        return pyramid.shrunk(picture, pyramid.factor_within(picture, VIEWED_PIXELS))

    photos, clips = material.photos_and_clips(cast(Path, scenes.sources.rainy))
    frames = (shot[0] for clip in scenes.own(clips) for shot in material.video_shots(clip))
    for picture in map(viewed, chain(map(read_pixels, scenes.own(photos)), frames)):
        yield from (("real", _part(picture) if view else picture, None) for view in range(VIEWS_PER_RAINY_PHOTO))
    for place, index in enumerate(torch.randperm(len(scenes.clean_paths))[:MOST_OF_A_KIND].tolist()):
        picture = viewed(read_pixels(scenes.clean_paths[index]))
        picture = picture if place % VIEWS_PER_RAINY_PHOTO else _part(picture)
        yield "dry", picture, picture
    for index in range(min(max(len(scenes.clean_paths), LEAST_OF_A_KIND), MOST_OF_A_KIND)):
        hard = scenes.dry(1, SIZE - 64)[0][0]
        yield "hard", hard, hard
        rainy, clean = scenes.natural(1, SIZE, (SIZE, 224)[index % 2]) if index % 3 else scenes.plain(1, SIZE)
        yield "rendered", rainy[0], clean[0]


def _label(picture: Tensor, clean: Tensor) -> float:
    left = float((picture - clean).relu().square().mean())
    return left / (left + JUST_VISIBLE**2)


@torch.no_grad()
def collect(scenes: Scenes) -> Examples:
    """Each picture counts as it came, and as `fast` leaves it with the shipped estimator."""
    encoder, network = ImageEncoder(scenes.device), checkpoint.ready(RainEstimator, None, scenes.device)
    estimator = Estimator(network, tiling.Budget(0, TILE))
    mine(scenes, network, SIZE - 64)
    embeddings, labels, kinds = [], [], []
    for kind, picture, clean in tqdm(_pictures(scenes), "encoding pictures", disable=None):
        mosaic = Mosaic(rain := estimator.rain(picture))
        views = mosaic(picture), mosaic(picture - rain)
        whole, before, after = encoder(torch.cat([overview(picture), *views]))[0].float()
        embeddings.append(torch.cat([overall(whole[:1], before[:1]), before, after]))
        first, last = (1, STILL_RAINY) if clean is None else (_label(view, mosaic(clean)) for view in views)
        labels += [first] * 6 + [last] * 5
        kinds.append(kind)
    counts = Counter(kinds)
    weights = torch.tensor([KIND_WEIGHTS[kind] / counts[kind] * view for kind in kinds for view in VIEW_WEIGHTS])
    targets = torch.tensor(labels, dtype=torch.float32, device=scenes.device)
    return Examples(torch.cat(embeddings), targets, (weights / weights.mean()).to(scenes.device))
