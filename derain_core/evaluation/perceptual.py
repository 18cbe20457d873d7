"""The two scores that need a network: LPIPS and CLIP-IQA. Pictures are 1×3×H×W in [0, 1]."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import open_clip
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn
from torchmetrics.functional.image.lpips import _LPIPS
from torchvision.transforms import Normalize

from derain_core.errors import DerainError
from derain_core.photo import energies
from derain_core.photo.image_encoder import MEAN, SPREAD

VGG = "timm/vgg16.tv_in1k"  # torchvision's weights, from the hub that CLIP comes from too
QUALITY_TEXTS = ("Good photo.", "Bad photo.")


@torch.no_grad()
def embed_texts(model: Any, texts: Sequence[str]) -> Tensor:
    return F.normalize(model.encode_text(open_clip.tokenize(list(texts))), dim=-1)


class Lpips:
    def __init__(self, device: torch.device) -> None:
        try:
            path = hf_hub_download(VGG, "model.safetensors")
        except Exception as error:  # the hub's client raises many unrelated types
            raise DerainError(f"could not download {VGG} (553 MB) for LPIPS; --metrics can leave it out") from error
        self.network = _LPIPS(pretrained=False, net="vgg", pnet_rand=True)  # the public class takes no backbone
        # The layer weights are part of torchmetrics, in a format too old for the safe loader of recent torch.
        layers = files("torchmetrics") / "functional/image/lpips_models/vgg.pth"
        self.network.load_state_dict(torch.load(str(layers), "cpu", weights_only=False), strict=False)
        backbone = self.network.net
        with safe_open(path, "pt") as file:  # its layer slice2.5 is torchvision's features.5
            backbone.load_state_dict(
                {name: file.get_tensor(f"features.{name.partition('.')[2]}") for name in backbone.state_dict()}
            )
        self.network.to(device)

    def __call__(self, picture: Tensor, reference: Tensor) -> Tensor:
        return self.network(picture, reference, normalize=True)


class CLIPIQA:
    """Wang et al. 2023: RN50 sees the picture at its own size, without its positional embedding."""

    def __init__(self, device: torch.device) -> None:
        model = energies.whole_model().requires_grad_(False)
        self.anchors = (model.logit_scale.exp() * embed_texts(model, QUALITY_TEXTS)).to(device)
        model.visual.attnpool.positional_embedding = nn.Parameter(torch.zeros(1, 1))  # broadcasts to any size
        self.network = nn.Sequential(Normalize(MEAN, SPREAD), model.visual).to(device)

    def __call__(self, picture: Tensor) -> Tensor:
        return (F.normalize(self.network(picture), dim=-1) @ self.anchors.T).softmax(-1)[0, 0]
