"""How much of a step each quarter of a photo accepts, by the slope of UPID-EDM's two energies along it."""

import torch
from torch import Tensor

from derain_core.photo.energies import Critic, Reading, overall
from derain_core.photo.mosaic import Mosaic, overview
from derain_core.photo.settings import PhotoSettings

# The paper does not give the size of its energies. These factors make its λ1 = 73 and λ2 = 0.72 good defaults.
RAIN_SCALE, CONTENT_SCALE = 3.3 / 73, 0.9 / 0.72
FALL = 2.5  # how much a fall in the odds of rain counts, beside the odds themselves


class Guide:
    """CLIP's view of one photo and of the estimator's rain in it, both 1×3×H×W. No setting has a part in making it."""

    def __init__(self, rainy: Tensor, rain: Tensor, critic: Critic, reference: Tensor | None = None) -> None:
        """`reference` is what the content energy compares with, if not the photo."""
        self.rainy, self.rain, self.critic, self.mosaic = rainy, rain, critic, Mosaic(rain)
        whole, self.original, self.estimated = critic(overview(rainy), self.mosaic(rainy), self.mosaic(rainy - rain))
        self.reference = self.original if reference is None else self.read(reference)
        embedding = overall(whole.embeddings[0], self.original.embeddings[0])
        self.odds = critic.prompts.rain_odds(embedding)  # that it rains in this photo at all

    def read(self, picture: Tensor) -> Reading:
        return self.critic(self.mosaic(picture))[0]

    def raininess(self, reading: Reading) -> Tensor:
        return torch.minimum(reading.odds[0], self.odds).sigmoid()

    def force(self, before: Reading, after: Reading, settings: PhotoSettings, favour: Tensor | float = 0) -> Tensor:
        """Eq. 5's downhill slope along the step from one picture to the other, for each quarter (2×2).

        CLIP's pixel gradient does not point at rain, so the slopes are differences along the estimator's step. Each
        lies within ±1, which makes a λ mean the same in a drizzle and in a downpour.
        """
        # Eq. 9 is flat where CLIP is sure, so its own slope would leave the heaviest rain alone. What pulls instead is
        # the chance that the step takes rain: the picture looks rainy, or looks less so afterwards.
        odds, later = (_by_quarter(reading.odds) for reading in (before, after))
        rain = (torch.minimum(odds, self.odds) + FALL * (odds - later) + favour).sigmoid()
        # Eq. 10 rises by the step's whole length where nothing has been removed yet.
        content = (after.distance(self.reference) - before.distance(self.reference)) / after.distance(before)
        return settings.lambda1 * RAIN_SCALE * rain - settings.lambda2 * CONTENT_SCALE * content.clamp(0, 1)


def _by_quarter(odds: Tensor) -> Tensor:
    """One close-up is thin evidence, so each quarter heeds the whole mosaic too."""
    return (odds[0] + odds[1:].view(2, 2)) / 2
