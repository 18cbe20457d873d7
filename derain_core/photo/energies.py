"""The learned prompts, and the two energies that UPID-EDM builds from them and from CLIP's image encoder."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.photo.image_encoder import ImageEncoder, download
from derain_core.runtime.checkpoint import Network

MODEL = "RN50-quickgelu"
LAYER_WEIGHTS = (0.5, 1, 1, 1, 1)  # λk, for the stem and the four stages


def whole_model() -> Any:
    """CLIP with its text encoder, which only training and evaluation need."""
    import open_clip

    return open_clip.create_model(MODEL, pretrained=str(download())).eval()


class Prompts(Network):
    """The negative (rainy) and the positive (clean) prompt, and their embeddings, which spare us the text encoder."""

    kind = "prompts"
    embeddings: Tensor

    def __init__(self, tokens: int = 16, sharpness: float = 100.0) -> None:
        super().__init__(tokens=tokens, sharpness=sharpness)
        self.tokens = nn.Parameter(nn.init.normal_(torch.empty(2, tokens, 512), std=0.02))
        self.register_buffer("embeddings", torch.zeros(2, 1024))

    def rain_odds(self, image: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """Eq. 8 as log-odds. Without `sharpness`, which the paper leaves out, they could only range from -2 to 2."""
        rainy, clean = F.normalize(self.embeddings if embeddings is None else embeddings, dim=-1)
        return self.config["sharpness"] * F.normalize(image, dim=-1) @ (rainy - clean)


def overall(whole: Tensor, close_up: Tensor) -> Tensor:
    """One embedding for a photo, from those of all of it and of its mosaic: the scene, and the streaks."""
    return F.normalize(whole, dim=-1) + F.normalize(close_up, dim=-1)


class Reading(NamedTuple):
    """What CLIP makes of one 224-pixel picture."""

    embeddings: Tensor  # of the picture and of its quarters
    odds: Tensor  # of rain, likewise
    layers: list[Tensor]

    def distance(self, other: "Reading") -> Tensor:
        """Eq. 10 for each quarter (2×2), per feature, so that large layers do not drown the others."""
        squares = (F.mse_loss(*pair, reduction="none").mean(1) for pair in zip(self.layers, other.layers, strict=True))
        distances = ((_quarters(square[0]) + 1e-12).sqrt() for square in squares)
        return torch.stack([weight * each for weight, each in zip(LAYER_WEIGHTS, distances, strict=True)]).mean(0)

    def energies(self, original: "Reading") -> Tensor:
        """(rain, content). The first is Eq. 9, less its term in the original, which the sample cannot change."""
        return torch.stack([self.odds[0].sigmoid(), self.distance(original).mean()])


def _quarters(cells: Tensor) -> Tensor:
    half = -(-len(cells) // 2)  # an odd map's middle counts on both sides
    return F.avg_pool2d(cells[None], half, len(cells) - half)[0]


class Critic(NamedTuple):
    """Frozen CLIP with the two prompts."""

    encoder: ImageEncoder
    prompts: Prompts

    def __call__(self, *pictures: Tensor) -> list[Reading]:
        """Each picture is 1×3×224×224 in [0, 1]."""
        embeddings, layers = self.encoder(torch.cat(pictures))
        return [
            Reading(each, self.prompts.rain_odds(each), [layer[index : index + 1] for layer in layers])
            for index, each in enumerate(embeddings)
        ]
