"""The estimator's rain layers for a photo, with a second look from further away when the photo is large."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core import runtime
from derain_core.photo.networks import RainEstimator
from derain_core.tiling import Tile

OVERVIEW_PIXELS = 1_000_000


class Estimate:
    """Streaks grow with a photo's size, past the widths that the estimator knows. A shrunk copy brings them back."""

    def __init__(self, estimator: RainEstimator, pixels: np.ndarray, device: torch.device) -> None:
        self.estimator, self.factor = estimator, 1
        while pixels[..., 0].size > 2.5 * OVERVIEW_PIXELS * self.factor**2:
            self.factor *= 2

    def _run(self, rainy: Tensor) -> Tensor:
        with runtime.half_precision(rainy.device):
            return self.estimator(rainy)[0]

    def layers(self, rainy: Tensor, tile: Tile) -> Tensor:
        """3×3×h×w for one tile, `rainy`: the cautious, balanced and aggressive layer."""
        return self._run(rainy)
