"""The convolutional body that the estimator, the prior and the video decoder share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch.nn.functional as F
from torch import Tensor, nn


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Repeats the bottom and right edges of N×C×H×W."""
    height, width = images.shape[-2:]
    if not (height % multiple or width % multiple):
        return images
    return F.pad(images, (0, -width % multiple, 0, -height % multiple), mode="replicate")


class Residual(nn.Module):
    """No normalisation: a pixel's result then depends on its surroundings alone, so tiles agree."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class UNet(nn.Module):
    """N×inputs×H×W to N×outputs×H×W, for any size. Level k runs at 1/2^(k+1) size: 3×3 work at full size is dear."""

    CONTEXT_LEVEL = 2

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], head: int = 6) -> None:
        super().__init__()
        self.head, self.tail = nn.Conv2d(inputs, widths[0], head, 2, head // 2 - 1), conv(widths[0], 4 * outputs)
        self.encoders, self.decoders = (
            nn.ModuleList(nn.Sequential(*(Residual(w) for _ in range(n))) for w, n in zip(widths, blocks, strict=True))
            for _ in range(2)
        )
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        for parameter in self.tail.parameters():  # an untrained network changes nothing
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, context: Tensor | None = None, outputs: range | None = None) -> Tensor:
        """`context`, at an eighth of the size, is added to that level's features. Only `outputs` are computed."""
        height, width = images.shape[-2:]
        padded = pad_to_multiple(images, 2 ** len(self.encoders))
        features = self.head(padded)
        skips = []
        for level, encoder in enumerate(self.encoders):
            if level:
                skips.append(features)
                features = self.downs[level - 1](features)
            if context is not None and level == self.CONTEXT_LEVEL:
                features = features + context
            features = encoder(features)
        for level in reversed(range(len(self.decoders))):
            features = self.decoders[level](features)
            if level:
                features = self.ups[level - 1](features).add_(skips.pop())
        wanted = slice(4 * outputs.start, 4 * outputs.stop) if outputs else slice(None)
        features = F.conv2d(features, self.tail.weight[wanted], cast(Tensor, self.tail.bias)[wanted], padding=1)
        return F.pixel_shuffle(features, 2)[..., :height, :width].float()
