"""Trains the variants of DeLiVR's Table 2. Imports no codec and no Gradio, so that it runs on a bare GPU host."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from derain_core.errors import DerainError
from derain_core.runtime import checkpoint
from derain_core.training.loop import Plan
from derain_core.training.run import train_part
from derain_core.training.scenes import Sources
from derain_core.video.network import VideoNetwork


class Variant(NamedTuple):
    title: str
    config: dict[str, object]


VARIANTS = {
    "none": Variant("(a) no bias", {"bias": "none"}),
    "space": Variant("(b) + spatial bias", {"bias": "space"}),
    "time": Variant("(c) + temporal bias", {"bias": "time"}),
    "full": Variant("(d) + decay and mask", {"bias": "full"}),
    "unaligned": Variant("(d) without alignment", {"bias": "full", "warp": False}),
}


def train_variant(name: str, sources: Sources, steps: int, runs: Path, device: str | None = None) -> Path:
    """Trains one variant from scratch, or resumes it, or finds it finished. Returns the folder of its checkpoint."""
    folder = runs / f"{name}-{steps}"  # runs of different lengths are never mixed in one table
    if not (folder / VideoNetwork.file_name()).exists():
        if not (sources.clean or sources.clips or sources.pairs):
            raise DerainError(f"{folder}: holds no finished run, and training it needs --clean, --clips or --pairs")
        with redirect_stdout(sys.stderr):  # standard output is for the tables
            train_part("video", sources, Plan(steps=steps), folder / "training", device, config=VARIANTS[name].config)
        # Training also saves along the way. Only a finished run has its checkpoint up here.
        checkpoint.store(checkpoint.load(VideoNetwork, folder / "training"), folder)
    return folder
