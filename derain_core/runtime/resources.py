"""Where the shipped weights, examples and tested versions are."""

from pathlib import Path

PARTS = ("estimator", "prior", "prompts", "video")  # each is stored as PART.safetensors


def shipped(name: str) -> Path:
    """`assets`, `checkpoints` or `constraints.txt`: inside the package in a wheel, and otherwise beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).exists() else package.parent / name
