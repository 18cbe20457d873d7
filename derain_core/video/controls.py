"""What people can ask of a clip's result: how much goes, and where nothing does."""

from dataclasses import dataclass
from numbers import Real

import cv2
import numpy as np

from derain_core.errors import DerainError

MAX_STRENGTH = 2.0


@dataclass(frozen=True)
class Controls:
    strength: float = 1.0  # 0 is the input, 1 removes rain and snow, and 2 all that passes through a still scene
    keep: np.ndarray | None = None  # H×W bool: true where the input stays

    def __post_init__(self) -> None:
        if not (isinstance(self.strength, Real) and 0 <= float(self.strength) <= MAX_STRENGTH):
            raise DerainError(f"strength must be from 0 to {MAX_STRENGTH:g}, not {self.strength!r}")
        keep = self.keep
        if keep is not None and not (isinstance(keep, np.ndarray) and keep.dtype == bool and keep.ndim == 2):
            raise DerainError("keep must be an H×W array of bool")

    def check_size(self, height: int, width: int) -> None:
        if self.keep is not None and self.keep.shape != (height, width):
            raise DerainError(f"the keep mask is {self.keep.shape[1]}×{self.keep.shape[0]}, not {width}×{height}")

    def hold_back(self, source: np.ndarray, restored: np.ndarray) -> np.ndarray:
        """Gives back what a strength below 1 and the mask spare."""
        if self.strength < 1:
            restored = cv2.addWeighted(restored, float(self.strength), source, 1 - float(self.strength), 0)
        return restored if self.keep is None else np.where(self.keep[..., None], source, restored)
