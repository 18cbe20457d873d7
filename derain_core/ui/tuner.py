"""Someone who moves a slider sends the same photo again and again, so what no setting changes is kept."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from derain_core.photo.settings import PhotoSettings

if TYPE_CHECKING:
    from derain_core.photo.pipeline import PhotoDerainer, PhotoStep, Prepared


class Tuner:
    """Remembers the last photo only."""

    def __init__(self, derainer: "PhotoDerainer") -> None:
        self.derainer = derainer
        self._last: tuple[np.ndarray, Prepared] | None = None

    def prepared(self, pixels: np.ndarray) -> "Prepared":
        last = self._last
        if last is None or last[0].dtype != pixels.dtype or not np.array_equal(last[0], pixels):
            self._last = last = None  # frees its memory first
            self._last = last = (own := pixels.copy()), self.derainer.prepare(own)
        return last[1]

    def steps(
        self, pixels: np.ndarray, settings: PhotoSettings, region: tuple[slice, slice] | None = None
    ) -> Iterator["PhotoStep"]:
        return self.derainer.watch(self.prepared(pixels), settings, region)


tuner_of = lru_cache(maxsize=1)(Tuner)
