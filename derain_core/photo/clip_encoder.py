"""CLIP RN50's image encoder, run straight from its published weights.

open_clip has the same network, and the tests compare the two. Importing it would double the time of a `derain photo`
call, and its attention pool answers fifty queries where one is used.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor
from torch.nn.utils import fuse_conv_bn_weights

from derain_core.errors import DerainError

REPOSITORY, FILE = "timm/resnet50_clip.openai", "open_clip_model.safetensors"
SIDE = 224  # the only size that its attention pool takes
MEAN, SPREAD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
BLOCKS = (3, 4, 6, 3)  # of each stage
HEADS = 32


def download() -> Path:
    """CLIP's weights, fetched once with a progress bar. After that the network is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # the hub's client raises many unrelated types
        raise DerainError(
            f"could not download CLIP ({REPOSITORY}, 408 MB) from huggingface.co; the fast preset needs no download"
        ) from error


class ImageEncoder:
    """Runs in single precision on CUDA too: in half, the energies' small gradients come out a third wrong."""

    def __init__(self, device: torch.device) -> None:
        self.mean, self.spread = (torch.tensor(values, device=device)[:, None, None] for values in (MEAN, SPREAD))
        self._weights: dict[str, Tensor] = {}
        with safe_open(download(), "pt") as file:

            def read(name: str) -> Tensor:
                return file.get_tensor(f"visual.{name}").float()

            for name in (key.removeprefix("visual.") for key in file.keys() if key.startswith("visual.")):  # noqa: SIM118
                if name.startswith("attnpool."):
                    self._weights[name] = read(name).to(device)
                elif name.endswith(".running_mean"):  # folding each batch norm into its convolution saves a fifth
                    norm = name.removesuffix(".running_mean")
                    conv = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
                    mean, variance, scale, shift = (
                        read(f"{norm}.{part}") for part in ("running_mean", "running_var", "weight", "bias")
                    )
                    weight, bias = fuse_conv_bn_weights(
                        read(f"{conv}.weight"), None, mean, variance, 1e-5, scale, shift
                    )
                    self._weights[f"{conv}.weight"] = weight.detach().to(device, memory_format=torch.channels_last)
                    self._weights[f"{conv}.bias"] = bias.detach().to(device)

    def __call__(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The embedding of N×3×224×224 in [0, 1], and the features after the stem and each of the four stages."""
        features = ((pictures - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)
        for name, stride in (("conv1", 2), ("conv2", 1), ("conv3", 1)):
            features = self._conv(name, features, stride).relu_()
        layers = [features := F.avg_pool2d(features, 2)]
        for stage, count in enumerate(BLOCKS, 1):
            for block in range(count):
                features = self._bottleneck(f"layer{stage}.{block}", features, halve=stage > 1 and block == 0)
            layers.append(features)
        return self._pool(features), layers

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _conv(self, name: str, features: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self._layer(name)
        return F.conv2d(features, weight, bias, stride, weight.shape[-1] // 2)

    def _bottleneck(self, name: str, features: Tensor, halve: bool) -> Tensor:
        inner = self._conv(f"{name}.conv2", self._conv(f"{name}.conv1", features).relu_()).relu_()
        if halve:
            inner, features = F.avg_pool2d(inner, 2), F.avg_pool2d(features, 2)
        if name.endswith(".0"):
            features = self._conv(f"{name}.downsample.0", features)
        return self._conv(f"{name}.conv3", inner).add_(features).relu_()

    def _pool(self, features: Tensor) -> Tensor:
        """Attention of the mean token. With one query, the key and value matrices can act on it, not on every token."""
        tokens = features.flatten(2).mT
        tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1) + self._weights["attnpool.positional_embedding"]
        query = F.linear(tokens[:, 0], *self._layer("attnpool.q_proj")).unflatten(1, (HEADS, -1))
        (keys, _), (values, value_bias) = self._layer("attnpool.k_proj"), self._layer("attnpool.v_proj")
        probes = torch.einsum("nhd,hdc->nhc", query, keys.unflatten(0, (HEADS, -1)))  # softmax cancels the keys' bias
        found = (probes @ tokens.mT / query.shape[-1] ** 0.5).softmax(-1) @ tokens
        found = torch.einsum("nhc,hdc->nhd", found, values.unflatten(0, (HEADS, -1))).flatten(1) + value_bias
        return F.linear(found, *self._layer("attnpool.c_proj"))
