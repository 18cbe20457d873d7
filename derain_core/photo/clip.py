"""CLIP's image encoder, the learned prompts, and the two energies that UPID-EDM builds from them."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from derain_core.checkpoint import Network
from derain_core.errors import DerainError
from derain_core.runtime import half_precision

REPOSITORY, FILE, MODEL = "timm/resnet50_clip.openai", "open_clip_model.safetensors", "RN50-quickgelu"
SIDE = 224  # the only size that its attention pool takes
LAYER_WEIGHTS = (0.5, 1, 1, 1, 1)  # λk, for the stem and the four stages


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


def whole_model() -> Any:
    """CLIP with its text encoder, which only training and evaluation need."""
    import open_clip

    return open_clip.create_model(MODEL, pretrained=str(download())).eval()


class Prompts(Network):
    """The negative (rainy) and the positive (clean) prompt, and their embeddings, which spare us the text encoder."""

    kind = "prompts"
    embeddings: Tensor

    def __init__(self, tokens: int = 16, sharpness: float = 25.0) -> None:
        super().__init__(tokens=tokens, sharpness=sharpness)
        self.tokens = nn.Parameter(0.02 * torch.randn(2, tokens, 512))
        self.register_buffer("embeddings", torch.zeros(2, 1024))

    def rain_probability(self, image: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """Eq. 8. Without `sharpness`, which the paper leaves out, it could only range from 0.12 to 0.88."""
        prompts = F.normalize(self.embeddings if embeddings is None else embeddings, dim=-1)
        return (self.config["sharpness"] * F.normalize(image, dim=-1) @ prompts.T).softmax(-1)[:, 0]


class ImageEncoder(nn.Module):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        import open_clip

        with safe_open(download(), "pt") as file:
            weights = {k.removeprefix("visual."): file.get_tensor(k) for k in file.keys() if k.startswith("visual.")}  # noqa: SIM118
        with torch.device("meta"):
            self.net = open_clip.modified_resnet.ModifiedResNet([3, 4, 6, 3], output_dim=1024, heads=32)
        self.net.load_state_dict(weights, assign=True)
        self.net.float().eval()
        for module in list(self.net.modules()):  # folding the batch norms away saves a fifth of the time
            for conv, norm in (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1")):
                if isinstance(getattr(module, norm, None), nn.BatchNorm2d):
                    setattr(module, conv, fuse_conv_bn_eval(getattr(module, conv), getattr(module, norm)))
                    setattr(module, norm, nn.Identity())
        self.net.requires_grad_(False).to(device, memory_format=torch.channels_last)
        self.mean, self.spread = (
            torch.tensor(values, device=device)[:, None, None]
            for values in (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        )

    def forward(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The embedding and the five layers' features of N×3×224×224 in [0, 1]."""
        with half_precision(pictures.device):
            layers = [
                self.net.stem(((pictures - self.mean) / self.spread).contiguous(memory_format=torch.channels_last))
            ]
            for stage in (self.net.layer1, self.net.layer2, self.net.layer3, self.net.layer4):
                layers.append(stage(layers[-1]))
            return self.net.attnpool(layers[-1]).float(), layers


class Energies:
    """Measures pictures against one rainy original; both are 1×3×224×224 in [0, 1]."""

    def __init__(self, encoder: ImageEncoder, prompts: Prompts, original: Tensor) -> None:
        self.encoder, self.prompts = encoder, prompts
        self.original_layers = encoder(original)[1]

    def __call__(self, picture: Tensor) -> Tensor:
        """(rain energy, content energy)."""
        embedding, layers = self.encoder(picture)
        rain = self.prompts.rain_probability(embedding)[0]  # Eq. 9, less its first term, which does not depend on y
        distances = [  # Eq. 10, per feature, so that large layers do not drown the others
            weight * (F.mse_loss(layer.float(), original.float()) + 1e-12).sqrt()
            for weight, layer, original in zip(LAYER_WEIGHTS, layers, self.original_layers, strict=True)
        ]
        return torch.stack([rain, torch.stack(distances).mean()])
