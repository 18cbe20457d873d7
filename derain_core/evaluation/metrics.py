"""Scores one 8-bit picture."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from derain_core.datasets.sets import Sample
from derain_core.evaluation.detections import Detector
from derain_core.evaluation.perceptual import CLIPIQA, LPIPS
from derain_core.evaluation.real_rain import found_and_harm
from derain_core.evaluation.scores import Scores
from derain_core.runtime import devices, transfer

PSNR_CAP = 60.0  # an untouched dry photo would otherwise make its set's mean infinite


def luma(pictures: Tensor) -> Tensor:
    """BT.601 studio range, 16 to 235, as the deraining literature has it."""
    red, green, blue = pictures.split(1, -3)
    return 16 + 65.481 * red + 128.553 * green + 24.966 * blue


class Scorer:
    """Loads only the networks that `metrics` need."""

    def __init__(self, metrics: Collection[str], device: str | None = None) -> None:
        self.metrics, self.device = metrics, devices.choose_device(device)
        self._lpips = LPIPS(self.device) if "lpips" in metrics else None
        self._clip_iqa = CLIPIQA(self.device) if "clipiqa" in metrics else None
        self._detector = Detector(self.device) if "detections" in metrics else None

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray, sample: Sample) -> Scores:
        picture, scores = transfer.to_tensor(pixels, self.device), {}
        if sample.clean is not None:
            clean = transfer.to_tensor(sample.clean, self.device)
            # On the CPU, since CUDA's reduced-precision convolutions would spoil SSIM's variances.
            lumas = luma(picture).cpu(), luma(clean).cpu()
            if "psnr" in self.metrics:
                scores["psnr"] = min(float(peak_signal_noise_ratio(*lumas, data_range=255.0)), PSNR_CAP)
            if "ssim" in self.metrics:
                scores["ssim"] = float(structural_similarity_index_measure(*lumas, data_range=255.0))  # type: ignore[arg-type]
            if self._lpips:
                scores["lpips"] = float(self._lpips(picture, clean))
            if self._detector:
                scores |= self._detector.kept(pixels, sample.clean)
        if sample.mask is not None:
            marked = found_and_harm(sample.rainy, pixels, sample.mask)
            scores |= {name: value for name, value in marked.items() if name in self.metrics}
        if self._clip_iqa:
            scores["clipiqa"] = float(self._clip_iqa(picture))
        if "change" in self.metrics:
            scores["change"] = float(np.abs(pixels.astype(np.int16) - sample.rainy).mean())
        return scores
