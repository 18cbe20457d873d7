"""CLIP RN50's image encoder, run straight from its published weights.

open_clip has the same network, and the tests compare the two. Importing it would double the time of a `derain photo`
call, and its attention pool answers fifty queries where one is used.
"""

from contextlib import AbstractContextManager
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor
from torch.nn.utils import fuse_conv_bn_weights

from derain_core.errors import DerainError

REPOSITORY, FILE = "timm/resnet50_clip.openai", "open_clip_model.safetensors"
REVISION = "ec3d92cf63a5f9d591f0d611b736895966c73076"  # the prompts were learned on these very weights
SIDE = 224  # the only size that its attention pool takes
MEAN, SPREAD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
BLOCKS = (3, 4, 6, 3)  # of each stage
HEADS = 32


def download() -> Path:
    """CLIP's weights, fetched once with a progress bar. After that the network is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # the hub's client raises many unrelated types
        raise DerainError(
            f"could not download CLIP ({REPOSITORY}, 408 MB) from huggingface.co; the fast preset needs no download"
        ) from error


def single_precision() -> AbstractContextManager[None]:
    """Keeps cuDNN from its default of TF32, which rounds as half precision does. A backward pass needs it too."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


class ImageEncoder:
    """Runs in single precision on CUDA too: in half, the energies' small gradients come out a third wrong."""

    def __init__(self, device: torch.device) -> None:
        self.mean, self.spread = (torch.tensor(values, device=device)[:, None, None] for values in (MEAN, SPREAD))
        halves = torch.tensor([[1, 1, 1, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 1, 1, 1]], device=device)  # of the 7×7 tokens
        self._areas = F.pad(torch.kron(halves, halves), (0, 0, 1, 0), value=1.0)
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
        """Embeddings of N×3×224×224 in [0, 1], and the features after the stem and each of the four stages.

        The embeddings are N×5×1024: CLIP's own, and then one for each quarter of the picture, in reading order.
        """
        features = ((pictures - self.mean) / self.spread).contiguous(memory_format=torch.channels_last)
        with single_precision():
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
        """Attention of each area's mean token to that area's tokens.

        With so few queries, the key and value matrices can act on them, not on every token.
        """
        tokens, places = features.flatten(2).mT, self._weights["attnpool.positional_embedding"]
        means = self._areas @ tokens / self._areas.sum(1, keepdim=True)
        tokens = torch.cat([means + places[0], tokens + places[1:]], 1)
        count = len(self._areas)
        seen = torch.cat([torch.eye(count, device=tokens.device), self._areas], 1).log()[:, None]
        query = F.linear(tokens[:, :count], *self._layer("attnpool.q_proj")).unflatten(2, (HEADS, -1))
        (keys, _), (values, value_bias) = self._layer("attnpool.k_proj"), self._layer("attnpool.v_proj")
        probes = torch.einsum("nahd,hdc->nahc", query, keys.unflatten(0, (HEADS, -1)))  # softmax cancels the keys' bias
        weights = (torch.einsum("nahc,ntc->naht", probes, tokens) / query.shape[-1] ** 0.5 + seen).softmax(-1)
        found = torch.einsum("naht,ntc->nahc", weights, tokens)
        found = torch.einsum("nahc,hdc->nahd", found, values.unflatten(0, (HEADS, -1))).flatten(2) + value_bias
        return F.linear(found, *self._layer("attnpool.c_proj"))
