"""Lines, Markdown tables and CSV files in which a file's name stays text whatever it holds."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def printable(name: str) -> str:
    """Spells out line breaks, terminal escapes and bytes that are not UTF-8."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    markup = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # inside a word, an underscore is plain
    lines = [[markup.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    def safe(cell: str) -> str:
        # A spreadsheet would run these as formulas.
        return f"'{printable(cell)}" if cell.lstrip().startswith(("=", "+", "-", "@")) else printable(cell)

    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerows([safe(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows))
