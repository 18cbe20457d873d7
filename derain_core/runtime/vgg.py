"""VGG-16's features, in which both LPIPS and the perceptual loss compare pictures."""

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn
from torchvision.models.vgg import cfgs, make_layers

from derain_core.errors import DerainError

VGG = "timm/vgg16.tv_in1k"  # torchvision's weights, from the hub that CLIP comes from too
STAGES = (slice(0, 4), slice(4, 9), slice(9, 16), slice(16, 23), slice(23, 30))  # each ends on its size's last ReLU
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and spread


class Features(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, device: torch.device) -> None:
        from huggingface_hub import hf_hub_download  # a bare training host may lack it

        super().__init__()
        try:
            path = hf_hub_download(VGG, "model.safetensors")
        except Exception as error:  # the hub's client raises many unrelated types
            raise DerainError(
                f"could not download {VGG} (553 MB); leave lpips out of --metrics, or drop --perceptual"
            ) from error
        layers = make_layers(cfgs["D"])
        with safe_open(path, "pt") as file:
            layers.load_state_dict({name: file.get_tensor(f"features.{name}") for name in layers.state_dict()})
        self.stages = nn.ModuleList(layers[stage] for stage in STAGES)
        for name, values in zip(("mean", "spread"), IMAGENET, strict=True):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1))
        self.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """From N×3×H×W in [0, 1] to each stage's maps, whose channels are a unit vector at every place."""
        maps, features = [], (pictures - self.mean) / self.spread
        for stage in self.stages:
            features = stage(features)
            maps.append(F.normalize(features, dim=1, eps=1e-4))
        return maps
