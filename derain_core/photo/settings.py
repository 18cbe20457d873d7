"""What a user can choose about a photo run. Imports no torch, so that front ends can read it cheaply."""

from dataclasses import dataclass
from numbers import Integral

from derain_core.errors import DerainError

PRESETS = ("fast", "guided", "paper")
RANGES = {"lambda1": (0, 365), "lambda2": (0, 3.6), "ts": (0.01, 1), "steps": (1, 1000), "seed": (0, 2**32 - 1)}
SETTING_HELP = {
    "lambda1": "push towards removing rain",
    "lambda2": "pull towards the original",
    "ts": "diffusion time at which sampling starts",
    "steps": "sampling steps",
    "seed": "seed of the sampler's noise",
}
# A larger photo is sampled whole at a half, a quarter or less of its size, so that one judgement holds for all of it.
SAMPLED_PIXELS = 2_200_000


@dataclass(frozen=True)
class PhotoSettings:
    """λ1 pushes towards removal, λ2 towards the original; the sampler starts at time `ts` and takes `steps` steps."""

    lambda1: float = 73.0
    lambda2: float = 0.72
    ts: float = 0.4
    steps: int = 4
    seed: int = 0
    preset: str = "guided"

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise DerainError(f"preset must be one of {', '.join(PRESETS)}, not {self.preset!r}")
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if not low <= value <= high:
                raise DerainError(f"{name} must be from {low} to {high}, not {value}")
            if name in ("steps", "seed"):
                if not isinstance(value, Integral):
                    raise DerainError(f"{name} must be a whole number, not {value}")
                object.__setattr__(self, name, int(value))  # torch takes no NumPy integer as a seed
