"""What the estimator tells the sampler of a photo, besides its rain. No setting has a part in it."""

from typing import NamedTuple

from torch import Tensor

from derain_core.photo import short_drops
from derain_core.photo.estimate import Estimator, ramp
from derain_core.photo.guidance import Guide

# Log-odds of rain, each with the values at which it begins to count, and counts wholly.
TRUST = 1.0
DOWNPOUR_TRUST, DOWNPOUR = 1.5, (6 / 255, 11 / 255)  # RMS of the estimate. Fur and stars seldom give so much.
DISTRUST, DISCORD = 2.0, (0.15, 0.35)
DRY = 0.5, -0.5  # CLIP's own. Faint rain is discordant too, so discord counts only where CLIP sees none.


class Evidence(NamedTuple):
    trust: Tensor  # log-odds in favour of the estimate
    doubt: Tensor  # log-odds against any step beyond it
    drops: Tensor | None  # a layer of short ones that it missed


def gather(estimator: Estimator, guide: Guide, discord: Tensor | None) -> Evidence:
    """`discord` is the composite's: rain looks the same in a mirror, but what fools the estimator seldom does."""
    more = DOWNPOUR_TRUST * ramp(guide.rain.square().mean().sqrt(), *DOWNPOUR)
    if discord is not None:
        more -= DISTRUST * ramp(discord, *DISCORD) * ramp(guide.odds, *DRY)
    return Evidence(TRUST + more, (-more).relu(), short_drops.missed(estimator, guide, guide.odds + more))
