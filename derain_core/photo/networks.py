"""The rain estimator and the clean-image prior. Pictures are N×3×H×W in [0, 1]."""

from collections.abc import Sequence

import torch
from torch import Tensor

from derain_core.runtime.checkpoint import Network
from derain_core.runtime.unet import UNet

CAUTIOUS, BALANCED = 0, 1  # places among the layers; the aggressive one is last
EXPECTILES = (0.15, 0.5, 0.9)  # what the cautious, balanced and aggressive layers are trained to be


class RainEstimator(Network):
    kind = "estimator"

    def __init__(
        self, widths: Sequence[int] = (32, 64, 96, 160), blocks: Sequence[int] = (2, 2, 2, 2), repeatable: bool = True
    ) -> None:
        """It is `repeatable` if it leaves clean pictures alone, and so can be run again on its own result."""
        super().__init__(widths=widths, blocks=blocks, repeatable=repeatable)
        self.body = UNet(3, 3 * len(EXPECTILES), widths, blocks)

    def forward(self, rainy: Tensor, first: int = CAUTIOUS, count: int = len(EXPECTILES)) -> Tensor:
        """N×count×3×H×W: some of the three rain layers, which run from cautious to aggressive."""
        outputs = range(3 * first, 3 * (first + count))
        return self.body(4 * rainy - 2, outputs=outputs).mul_(0.25).unflatten(1, (-1, 3))


class CleanPrior(Network):
    """A denoiser trained on clean pictures. Preconditioned as in Karras et al. 2022, one network serves all σ."""

    kind = "prior"
    SPREAD = 0.25  # standard deviation of photos' values

    def __init__(self, widths: Sequence[int] = (24, 48, 64, 96), blocks: Sequence[int] = (1, 1, 1, 1)) -> None:
        super().__init__(widths=widths, blocks=blocks)
        self.body = UNet(4, 3, widths, blocks)

    def forward(self, noisy: Tensor, sigma: Tensor) -> Tensor:
        """The mean clean picture, given it plus noise of deviation `sigma` (N×1×1×1)."""
        total = (sigma**2 + self.SPREAD**2).sqrt()
        scaled = (noisy - 0.5) / total
        level = (sigma / self.SPREAD).log().div(2).expand_as(noisy[:, :1])
        return 0.5 + self.SPREAD / total * (self.SPREAD * scaled + sigma * self.body(torch.cat([scaled, level], 1)))
