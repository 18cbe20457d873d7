"""`derain bench`: times each job through each interface, every case in a process of its own."""

import re
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from derain_core.batch import progress_bar
from derain_core.benchmark.inputs import Size, draw_clip, draw_photo
from derain_core.benchmark.interfaces import Case, time_interface
from derain_core.errors import DerainError
from derain_core.media.text import markdown

PHOTO_SIZES = {"small": (640, 480), "large": (4000, 3000)}
CLIP_SIZES = {"small": (640, 480), "large": (1920, 1080)}
HEADER = ("Job", "Size", "Interface", "First, s", "Then, s", "Range, s", "s/picture", "s/megapixel", "Peak, MB")


def _size(name: str, job: str) -> Size:
    named = CLIP_SIZES if job == "video" else PHOTO_SIZES
    if name in named:
        return named[name]
    if match := re.fullmatch(r"([1-9]\d{0,2}[02468])x([1-9]\d{0,2}[02468])", name):  # H.264 needs even sides
        return int(match[1]), int(match[2])
    raise DerainError(f"a size is small, large or WIDTHxHEIGHT with even sides from 10 to 9998, not {name!r}")


def _in_own_process(interface: str, case: Case, sources: list[Path]) -> tuple[list[float], int | None]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(time_interface, interface, case, sources).result()
        except BrokenProcessPool as error:
            raise DerainError(f"the {case.job} job was stopped, perhaps for lack of memory") from error


def bench(
    jobs: Collection[str],
    interfaces: Collection[str],
    sizes: Collection[str],
    repeats: int = 3,
    frames: int = 24,
    device: str | None = None,
    weights: str | None = None,
) -> str:
    """A Markdown table. Each case runs once to warm up, then `repeats` times."""
    rows, work = [], [(job, _size(name, job)) for job, name in product(jobs, sizes)]
    with (
        progress_bar(True, len(work) * len(interfaces), "case") as bar,
        TemporaryDirectory(prefix="derain-") as scratch,
    ):
        for job, size in work:
            # Every run gets another picture, as the app keeps a photo's estimate.
            folder, seeds, pictures = Path(mkdtemp(dir=scratch)), range(repeats + 1), frames if job == "video" else 1
            sources = [
                draw_clip(folder, size, n, frames) if job == "video" else draw_photo(folder, size, n) for n in seeds
            ]
            shape = "×".join(map(str, (*size, frames) if job == "video" else size))
            for interface in interfaces:
                if (job, interface) == ("video", "tensor"):  # only photos come as tensors
                    bar.update()
                    continue
                case = Case(job, Path(mkdtemp(dir=folder)), device, weights)
                (first, *later), peak = _in_own_process(interface, case, sources)
                usual, span = median(later), f"{min(later):.3f} to {max(later):.3f}"
                rates = (f"{usual / units:.4f}" for units in (pictures, pictures * size[0] * size[1] / 1e6))
                memory = "" if peak is None else f"{peak / 1e6:.0f}"
                rows.append([job, shape, interface, f"{first:.2f}", f"{usual:.3f}", span, *rates, memory])
                bar.update()
    return markdown(HEADER, rows)
