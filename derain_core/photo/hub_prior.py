"""A pixel-space diffusers DDPM as the prior of the `paper` preset."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from derain_core.errors import DerainError
from derain_core.runtime.unet import pad_to_multiple

BATCH_PIXELS = 256 * 256


class HubPrior:
    def __init__(self, name: str, device: torch.device) -> None:
        try:
            from diffusers import DDPMPipeline
        except ImportError as error:
            raise DerainError(
                f"{name}: another prior needs diffusers; install it with: pip install diffusers"
            ) from error
        try:
            pipeline = DDPMPipeline.from_pretrained(name, use_safetensors=True)
        except Exception as error:  # diffusers and the hub raise many unrelated types
            raise DerainError(
                f"{name}: cannot be loaded as a safetensors DDPM ({str(error).splitlines()[0]})"
            ) from error
        self.unet, schedule = pipeline.unet.requires_grad_(False).to(device), pipeline.scheduler
        if self.unet.config.in_channels != 3 or schedule.config.prediction_type != "epsilon":
            raise DerainError(f"{name}: not a DDPM that predicts the noise of RGB pixels")
        self.log_sigmas = (1 / schedule.alphas_cumprod - 1).log() / 2

    def __call__(self, noisy: Tensor, sigma: float) -> Tensor:
        """Runs on squares of the size that it was trained on: its attention would not fit a whole photo."""
        side, step = self.unet.config.sample_size, int((self.log_sigmas - math.log(2 * sigma)).abs().argmin())
        scaled = pad_to_multiple(2 * noisy - 1, side) / math.sqrt(1 + 4 * sigma**2)
        squares = F.unfold(scaled, side, stride=side)[0].T.reshape(-1, 3, side, side)
        parts = [self.unet(batch, step).sample[:, :3] for batch in squares.split(max(BATCH_PIXELS // side**2, 1))]
        noise = F.fold(torch.cat(parts).flatten(1).T[None], scaled.shape[-2:], side, stride=side)
        return noisy - sigma * noise[..., : noisy.shape[-2], : noisy.shape[-1]]
