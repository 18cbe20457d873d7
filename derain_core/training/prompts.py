"""Learns the two prompts through CLIP's frozen text encoder (Eqs. 6 to 8)."""

from collections.abc import Iterator
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from derain_core import runtime
from derain_core.errors import DerainError
from derain_core.photo.clip import Prompts, whole_model
from derain_core.photo.clip_encoder import ImageEncoder
from derain_core.photo.estimate import mixed, spread
from derain_core.photo.mosaic import Mosaic
from derain_core.photo.networks import RainEstimator
from derain_core.training import folders
from derain_core.training.scenes import Scenes
from derain_core.training.tasks import Task

START, END = 49406, 49407  # CLIP's token ids
VIEWS_PER_RAINY_PHOTO = 3
# (mix, label). The estimator leaves more of real rain than of the rendered rain that it was trained on.
REAL_STAGES = ((-2.0, 1.0), (-0.5, 0.75), (1.0, 0.45))
RENDERED_STAGES = ((-1.0, 0.3), (0.0, 0.1), (1.2, 0.25))
JUST_VISIBLE = 0.012  # RMS of left-over or overshot rain that is labelled half rainy


def _views(scenes: Scenes, estimator: RainEstimator, rainy: Tensor) -> Iterator[tuple[Tensor, float]]:
    """Mosaics with their rain labels: a real photo and a rendered one, each at several stages of cleaning.

    The sampler never shows CLIP untouched rain, so the stages between matter most. Their labels are soft.
    """
    layers = estimator(rainy)[0]
    mosaic = Mosaic(spread(layers) * torch.rand_like(rainy[0, 0]))
    for mix, label in REAL_STAGES:
        yield mosaic(rainy[0] - mixed(layers, rainy.new_tensor(mix))), label

    rendered, clean = (clips[0, 0] for clips in scenes.rained_on(scenes.clean(1, 320), dry=0))
    layers = estimator(rendered[None])[0]
    mosaic, rain = Mosaic(spread(layers)), rendered - clean
    yield mosaic(clean), 0.0
    for share in (0.2 + 0.8 * float(torch.rand(())), -0.1 - 0.4 * float(torch.rand(()))):  # the second overshoots
        error = float(mosaic(share * rain).square().mean())
        yield mosaic(clean + share * rain), error / (error + JUST_VISIBLE**2)
    for mix, label in RENDERED_STAGES:
        yield mosaic(rendered - mixed(layers, rendered.new_tensor(mix))), label


class PromptTask(Task[Prompts]):
    network_type = Prompts
    shapes: ClassVar = {"cuda": (512, 0), "cpu": (512, 0)}
    graphable = False

    def __init__(self, network: Prompts, scenes: Scenes) -> None:
        super().__init__(network, scenes)
        if not scenes.sources.rainy:
            raise DerainError("the prompts need rainy photos: give --rainy")
        paths = folders.picture_paths(scenes.sources.rainy)
        self.text = whole_model().requires_grad_(False).to(scenes.device)
        encoder, estimator = ImageEncoder(scenes.device), runtime.ready(RainEstimator, None, scenes.device)
        embeddings: list[Tensor] = []
        labels: list[float] = []
        # The image encoder is frozen, so each picture is encoded once, before the clock starts.
        for index in trange(VIEWS_PER_RAINY_PHOTO * len(paths), desc="encoding pictures", disable=None):
            rainy = runtime.to_tensor(folders.read(paths[index % len(paths)]), scenes.device)
            top, left = (int(torch.randint(max(side - 448, 0) + 1, ())) for side in rainy.shape[-2:])
            views, rain = zip(*_views(scenes, estimator, rainy[..., top : top + 448, left : left + 448]), strict=True)
            embeddings.append(encoder(torch.stack(views).clamp(0, 1))[0])
            labels += rain
        self.embeddings, self.labels = torch.cat(embeddings), torch.tensor(labels, device=scenes.device)

    def _encode(self) -> Tensor:
        """The text encoder on the learned tokens. It is causal, so the padding after the end token can be left off."""
        text = self.text
        start, end = text.token_embedding.weight[[START, END], None, None].expand(-1, 2, -1, -1)
        tokens = torch.cat([start, self.network.tokens, end], 1)
        length = tokens.shape[1]
        encoded = text.transformer(
            tokens + text.positional_embedding[:length], attn_mask=text.attn_mask[:length, :length]
        )
        return text.ln_final(encoded[:, -1]) @ text.text_projection

    def step(self) -> tuple[Tensor, list[Tensor]]:
        batch = torch.randint(len(self.labels), (self.count,), device=self.labels.device)
        probability = self.network.rain_probability(self.embeddings[batch], self._encode())
        return F.binary_cross_entropy(probability, self.labels[batch]), []  # Eq. 6

    @torch.no_grad()
    def finish(self) -> None:
        self.network.embeddings.copy_(F.normalize(self._encode(), dim=-1))
