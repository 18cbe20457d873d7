"""The learned prompts, and the two energies that UPID-EDM builds from them and from CLIP's image encoder."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from derain_core.checkpoint import Network
from derain_core.photo.clip_encoder import ImageEncoder, download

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

    def __init__(self, tokens: int = 16, sharpness: float = 25.0) -> None:
        super().__init__(tokens=tokens, sharpness=sharpness)
        self.tokens = nn.Parameter(nn.init.normal_(torch.empty(2, tokens, 512), std=0.02))
        self.register_buffer("embeddings", torch.zeros(2, 1024))

    def rain_probability(self, image: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """Eq. 8. Without `sharpness`, which the paper leaves out, it could only range from 0.12 to 0.88."""
        prompts = F.normalize(self.embeddings if embeddings is None else embeddings, dim=-1)
        return (self.config["sharpness"] * F.normalize(image, dim=-1) @ prompts.T).softmax(-1)[:, 0]


class Energies:
    """Measures pictures against one rainy original; both are 1×3×224×224 in [0, 1]."""

    def __init__(self, encoder: ImageEncoder, prompts: Prompts, original: Tensor) -> None:
        self.encoder, self.prompts = encoder, prompts
        self.original_layers = encoder(original)[1]

    def __call__(self, picture: Tensor) -> Tensor:
        """(rain energy, content energy)."""
        embedding, layers = self.encoder(picture)
        rain = self.prompts.rain_probability(embedding)[0]  # Eq. 9, less its first term, which does not depend on y
        distances = [  # Eq. 10, per feature, so that large layers do not drown the others
            weight * (F.mse_loss(layer, original) + 1e-12).sqrt()
            for weight, layer, original in zip(LAYER_WEIGHTS, layers, self.original_layers, strict=True)
        ]
        return torch.stack([rain, torch.stack(distances).mean()])
