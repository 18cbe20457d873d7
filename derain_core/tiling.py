"""Cuts a picture into overlapping tiles, and joins the results without seams."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from derain_core.errors import DerainError

OVERLAP = 64  # also the grid that tiles start on, which lines up the networks' strides and attention windows
SMALLEST = 256


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice

    def of(self, maps: Tensor, stride: int = 1) -> Tensor:
        """This tile's part of …×H×W maps that have one value per `stride` pixels."""
        return maps[
            ...,
            self.rows.start // stride : self.rows.stop // stride,
            self.columns.start // stride : self.columns.stop // stride,
        ]

    def fade_in(self, earlier: Tensor, result: Tensor) -> Tensor:
        """`result`, faded over what the tiles above and to the left put there. Its outermost pixels do not count."""
        rows, columns = (
            ((torch.arange(part.stop - part.start, device=result.device) - OVERLAP / 4) / (OVERLAP / 2)).clamp(
                not part.start, 1
            )
            for part in (self.rows, self.columns)
        )
        return torch.lerp(earlier, result, rows[:, None] * columns)


def _spans(length: int, limit: int) -> Iterator[slice]:
    count = max(-(-(length - OVERLAP) // (limit - OVERLAP)), 1)
    step = max(-(-(length - OVERLAP) // (count * OVERLAP)), 1) * OVERLAP
    for start in range(0, max(length - OVERLAP, 1), step):
        yield slice(start, min(start + step + OVERLAP, length))


def tiles(height: int, width: int, limit: int) -> list[Tile]:
    """Tiles of about equal size, at most `limit` on a side, in reading order."""
    return [Tile(*spans) for spans in product(_spans(height, limit), _spans(width, limit))]


def smaller(limit: int) -> int:
    """The tile size to try after running out of GPU memory."""
    if limit <= SMALLEST:
        raise DerainError("the GPU is out of memory even for the smallest tiles; free some, or use --device cpu")
    return max(limit // (2 * OVERLAP) * OVERLAP, SMALLEST)
