"""DeLiVR's downstream test: how many of a detector's findings on the clean picture it also makes on another."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou

from derain_core.errors import DerainError
from derain_core.evaluation.scores import Scores, Share

DETR = "facebook/detr-resnet-50"
CONFIDENCE = 0.9  # the threshold of DETR's own examples
OVERLAP = 0.5  # intersection over union

Findings = dict[str, Tensor]  # "boxes" (N×4 corners) and "labels" (N)


def share_kept(found: Findings, wanted: Findings) -> Scores:
    """A finding answers for one wanted thing at most: of its own class, and the best overlaps first."""
    overlaps = box_iou(wanted["boxes"], found["boxes"]) * (wanted["labels"][:, None] == found["labels"])
    kept = 0
    while overlaps.numel() and overlaps.max() >= OVERLAP:
        row, column = divmod(int(overlaps.argmax()), overlaps.shape[1])
        overlaps[row], overlaps[:, column], kept = 0, 0, kept + 1
    return {"detections": Share(kept, len(overlaps))} if len(overlaps) else {}


class Detector:
    def __init__(self, device: torch.device) -> None:
        try:
            from transformers import DetrForObjectDetection, DetrImageProcessor
        except ImportError as error:
            raise DerainError("the metric detections needs transformers: pip install transformers") from error
        try:
            self.processor = DetrImageProcessor.from_pretrained(DETR)
            # Weights only: neither a pickle nor a kernel from the hub is run.
            self.network = DetrForObjectDetection.from_pretrained(DETR, use_safetensors=True, use_kernels=False)
        except Exception as error:  # the hub's client raises many unrelated types
            raise DerainError(f"could not load {DETR} (167 MB); --metrics can leave detections out") from error
        self.network.to(device)
        self._reference: tuple[np.ndarray, Findings] | None = None  # the input and the result share one

    @torch.no_grad()
    def _find(self, pixels: np.ndarray) -> Findings:
        outputs = self.network(**self.processor(pixels, return_tensors="pt").to(self.network.device))
        return self.processor.post_process_object_detection(outputs, CONFIDENCE, [pixels.shape[:2]])[0]

    def kept(self, pixels: np.ndarray, clean: np.ndarray) -> Scores:
        if self._reference is None or self._reference[0] is not clean:
            self._reference = clean, self._find(clean)
        return share_kept(self._find(pixels), self._reference[1])
