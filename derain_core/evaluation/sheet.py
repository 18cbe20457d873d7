"""The contact sheet: a row a picture, with the input, the result, what was removed and the reference."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from derain_core.datasets.sets import Sample
from derain_core.media.text import printable
from derain_core.video.plots import RAIN_GAIN, removed_rain

CELL = (480, 360)
CAPTION, GAP = 22, 4
COLUMNS = ("input", "result", f"difference x{RAIN_GAIN}", "reference")


class ContactSheet:
    """Keeps only the shrunk rows, so that large photos do not pile up."""

    def __init__(self) -> None:
        self._rows: list[Image.Image] = []

    def add(self, title: str, sample: Sample, result: np.ndarray) -> None:
        difference = removed_rain(sample.rainy, result)
        pictures = [each for each in (sample.rainy, result, difference, sample.clean) if each is not None]
        cells = [ImageOps.contain(Image.fromarray(picture), CELL) for picture in pictures]
        row = Image.new("RGB", (len(COLUMNS) * (CELL[0] + GAP), CAPTION + cells[0].height + GAP), "white")
        for index, (cell, column) in enumerate(zip(cells, COLUMNS, strict=False)):
            left = index * (CELL[0] + GAP)
            caption = column if index else f"{column}: {printable(title)[-50:]}"
            ImageDraw.Draw(row).text((left + GAP, GAP), caption, "black", font_size=14)
            row.paste(cell, (left, CAPTION))
        self._rows.append(row)

    def save(self, path: Path) -> None:
        Image.fromarray(np.vstack([np.asarray(row) for row in self._rows])).save(path)
