"""Where the shipped weights and examples are."""

from pathlib import Path

PARTS = ("estimator", "prior", "prompts", "video")  # each is stored as PART.safetensors


def shipped(name: str) -> Path:
    """The folder `assets` or `checkpoints`: inside the package in a wheel, beside it in a checkout or a Space."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
