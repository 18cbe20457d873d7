"""Cuts a picture into overlapping tiles, and joins the results without seams."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, product

import torch
from torch import Tensor

from derain_core.errors import DerainError

OVERLAP = 64  # also the grid that tiles start on, which lines up the networks' strides and attention windows
SMALLEST = 256


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def of(self, maps: Tensor, stride: int = 1, margin: int = 0) -> Tensor:
        """This tile's part of …×H×W maps that have one value per `stride` pixels, and `margin` more all round."""
        rows, columns = (slice(p.start // stride, p.stop // stride + 2 * margin) for p in (self.rows, self.columns))
        return maps[..., rows, columns]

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


@dataclass
class Budget:
    """How much goes through a network at once."""

    batch_pixels: int
    side: int  # of a tile, at most

    def batch(self, pixels: int) -> int:
        """How many pictures of this size."""
        return min(max(self.batch_pixels // pixels, 1), 16)

    def batches(self, tiles: list[Tile]) -> Iterator[list[Tile]]:
        """Runs of tiles that have one shape, in order."""
        for (height, width), alike in groupby(tiles, lambda tile: tile.shape):
            run, count = list(alike), self.batch(height * width)
            yield from (run[start : start + count] for start in range(0, len(run), count))

    def shrink(self, pixels: int, count: int) -> None:
        """After running out of GPU memory on up to `count` pictures of this size: fewer, and then smaller tiles."""
        if (tried := min(self.batch(pixels), count)) > 1:
            self.batch_pixels = tried // 2 * pixels
        elif self.side > SMALLEST:
            self.batch_pixels, self.side = 0, max(self.side // (2 * OVERLAP) * OVERLAP, SMALLEST)
        else:
            raise DerainError("the GPU is out of memory even for the smallest tiles; free some, or use --device cpu")
