"""Every call that runs a network. Arguments and results can be pickled, so that a Space can run them elsewhere."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from derain_core import jobs
from derain_core.errors import DerainError
from derain_core.media.clip import Clip
from derain_core.media.photo_reader import open_image
from derain_core.photo.settings import SAMPLED_PIXELS, PhotoSettings
from derain_core.ui.brush import Strokes, masks
from derain_core.ui.tuner import tuner_of
from derain_core.video import plots
from derain_core.video.report import DPI, draw_attention

if TYPE_CHECKING:
    from derain_core.photo.pipeline import PhotoDerainer, PhotoStep
    from derain_core.video.pipeline import VideoDerainer

type Stream[T] = Generator[T, None, None]
Count = tuple[int, int]  # done, total
Area = tuple[slice, slice]  # rows, columns

_loading = Lock()  # a page that opens and a job that starts must not both import torch


class TooMuchWork(DerainError):
    """An engine refuses a job of this size. A smaller one may still run."""


@dataclass(frozen=True)
class Engine:
    device: str | None = None
    weights: str | Path | None = None
    upload_limit_mb: ClassVar[int] = 4000
    needs_gradio_queue: ClassVar[bool] = False

    @property
    def photo(self) -> "PhotoDerainer":
        with _loading:
            return jobs.photo_derainer(self.device, self.weights, None)

    @property
    def video(self) -> "VideoDerainer":
        with _loading:
            return jobs.video_derainer(self.device, self.weights)

    def describe(self) -> str:
        device = self.photo.device
        from derain_core.runtime.devices import describe

        return describe(device)

    def has_image_encoder(self) -> bool:
        """Whether a guided run can do without downloading CLIP."""
        from huggingface_hub import try_to_load_from_cache

        from derain_core.photo.image_encoder import FILE, REPOSITORY, REVISION

        return isinstance(try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION), str)

    def photo_steps(
        self, pixels: np.ndarray, settings: PhotoSettings, region: Area | None = None
    ) -> "Stream[PhotoStep]":
        work = photo_work(pixels.shape[1], pixels.shape[0], settings)
        return self.run(work, self._photo_steps, pixels, settings, region)

    def restore_photo(
        self, source: Path, output: Path, settings: PhotoSettings, strokes: Strokes = ()
    ) -> Stream[float]:
        """Yields the share done."""
        with open_image(source) as image:
            work = photo_work(*image.size, settings)
        return self.run(work, self._restore_photo, source, output, settings, strokes)

    def restore_clip(
        self, clip: Clip, output: Path, report: Path | None = None, strength: float = 1, strokes: Strokes = ()
    ) -> Stream[Count]:
        return self.run(clip_work(clip), self._restore_clip, clip, output, report, strength, strokes)

    def attention(self, window: dict[int, np.ndarray], index: int, x: int, y: int, png: Path) -> str:
        """Writes the figure to `png`, and returns it as SVG."""
        (svg,) = self.run(len(window) * window[index][..., 0].size / 1e6, self._attention, window, index, x, y, png)
        return svg

    def run[T](self, work: float, task: Callable[..., Stream[T]], *arguments: Any) -> Stream[T]:
        """Runs a task here. `work`, the megapixels that pass through a network, matters where time is rationed."""
        return task(*arguments)

    def _photo_steps(self, pixels: np.ndarray, settings: PhotoSettings, region: Area | None) -> "Stream[PhotoStep]":
        yield from tuner_of(self.photo).steps(pixels, settings, region)

    def _restore_photo(self, source: Path, output: Path, settings: PhotoSettings, strokes: Strokes) -> Stream[float]:
        yield from jobs.restore_photo(source, output, lambda: self.photo, settings, masks=partial(masks, strokes))

    def _restore_clip(
        self, clip: Clip, output: Path, report: Path | None, strength: float, strokes: Strokes
    ) -> Stream[Count]:
        keep = masks(strokes, clip.height, clip.width).get("keep")
        with closing(jobs.restore_clip(clip, output, self.video, report=report, strength=strength, keep=keep)) as job:
            for progress in job:
                yield progress.done, progress.total

    def _attention(self, window: dict[int, np.ndarray], index: int, x: int, y: int, png: Path) -> Stream[str]:
        figure = draw_attention(self.video, window, index, x, y)
        figure.savefig(png, dpi=DPI)
        yield plots.to_svg(figure)


def photo_work(width: int, height: int, settings: PhotoSettings) -> float:
    """CLIP costs the same on any photo, so a small one counts as a megapixel."""
    megapixels = max(width * height / 1e6, 1)
    return megapixels + (0 if settings.preset == "fast" else settings.steps * min(megapixels, SAMPLED_PIXELS / 1e6))


def clip_work(clip: Clip) -> float:
    """Each frame has a fixed cost too, so a tiny one counts as a tenth of a megapixel."""
    return max(clip.width * clip.height / 1e6, 0.1) * clip.frame_count
