"""Learns the two prompts through CLIP's frozen text encoder (Eqs. 6 to 8)."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.photo.energies import Prompts, whole_model
from derain_core.training.prompt_examples import Examples, collect
from derain_core.training.scenes import Scenes
from derain_core.training.tasks import Task

START, END = 49406, 49407  # CLIP's token ids
RIDGE = 1e-5  # on the prompts' difference: there are fewer real scenes than an embedding has numbers


class PromptTask(Task[Prompts]):
    network_type = Prompts
    shapes: ClassVar = {"cuda": (0, 0), "cpu": (0, 0)}  # every step sees all the examples
    graphable = False
    examples: Examples

    def __init__(self, network: Prompts, scenes: Scenes) -> None:
        super().__init__(network, scenes)
        if not scenes.sources.rainy:
            raise DerainError("the prompts need rainy photos: give --rainy")
        self.text = whole_model().requires_grad_(False).to(scenes.device)

    def prepare(self) -> None:
        """The image encoder is frozen, so each picture is encoded once, before the clock starts."""
        with self.half():
            self.examples = collect(self.scenes)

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

    def _loss(self, prompts: Tensor) -> Tensor:
        """Eq. 6."""
        embeddings, labels, weights = self.examples
        return F.binary_cross_entropy_with_logits(self.network.rain_odds(embeddings, prompts), labels, weights)

    def step(self) -> tuple[Tensor, list[Tensor]]:
        prompts = F.normalize(self._encode(), dim=-1)
        return self._loss(prompts) + RIDGE * (self.network.config["sharpness"] * prompts.diff(dim=0)).square().sum(), []

    @torch.no_grad()
    def validate(self) -> float:
        return self._loss(self._encode()).item()

    @torch.no_grad()
    def finish(self) -> None:
        self.network.embeddings.copy_(F.normalize(self._encode(), dim=-1))
