"""The two scores that need a network: LPIPS and CLIP-IQA. Pictures are 1×3×H×W in [0, 1]."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import Normalize

from derain_core.photo import energies
from derain_core.photo.image_encoder import MEAN, SPREAD
from derain_core.runtime import vgg

QUALITY_TEXTS = ("Good photo.", "Bad photo.")


@torch.no_grad()
def embed_texts(model: Any, texts: Sequence[str]) -> Tensor:
    return F.normalize(model.encode_text(open_clip.tokenize(list(texts))), dim=-1)


class LPIPS:
    """Zhang et al. 2018, on VGG. torchmetrics has it, but takes no backbone and would fetch one from another host."""

    def __init__(self, device: torch.device) -> None:
        self.features = vgg.Features(device)
        # The channels' weights are part of torchmetrics, in a format too old for the safe loader of recent torch.
        stored = files("torchmetrics") / "functional/image/lpips_models/vgg.pth"
        self.weights = list(torch.load(str(stored), device, weights_only=False).values())

    def __call__(self, picture: Tensor, reference: Tensor) -> Tensor:
        squares = (maps.diff(dim=0).square() for maps in self.features(torch.cat([picture, reference])))
        return torch.stack([F.conv2d(*pair).mean() for pair in zip(squares, self.weights, strict=True)]).sum()


class CLIPIQA:
    """Wang et al. 2023: RN50 sees the picture at its own size, without its positional embedding."""

    def __init__(self, device: torch.device) -> None:
        model = energies.whole_model().requires_grad_(False)
        self.anchors = (model.logit_scale.exp() * embed_texts(model, QUALITY_TEXTS)).to(device)
        model.visual.attnpool.positional_embedding = nn.Parameter(torch.zeros(1, 1))  # broadcasts to any size
        self.network = nn.Sequential(Normalize(MEAN, SPREAD), model.visual).to(device)

    def __call__(self, picture: Tensor) -> Tensor:
        return (F.normalize(self.network(picture), dim=-1) @ self.anchors.T).softmax(-1)[0, 0]
