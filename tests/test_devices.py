"""On the meta device, a tensor left on the CPU or a wait for the device is an error. This needs no GPU."""

import pytest
import torch

from derain_core import PhotoSettings, runtime
from derain_core.photo.clip import ImageEncoder, Prompts
from derain_core.photo.estimate import rain_layers
from derain_core.photo.guidance import Guided
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.video.network import VideoNetwork

META = torch.device("meta")


def test_a_guided_step_stays_on_the_device():
    rainy = torch.empty(1, 3, 240, 300, device=META)
    prior = runtime.ready(CleanPrior, None, META)
    layers = rain_layers(runtime.ready(RainEstimator, None, META), rainy, large=True)
    parts = ImageEncoder(META), runtime.ready(Prompts, None, META), PhotoSettings()
    guided = Guided(rainy, layers, lambda noisy, sigma: prior(noisy, noisy.new_full((1, 1, 1, 1), sigma)), *parts)
    assert guided(rainy, 0.3).shape == rainy.shape


@pytest.mark.parametrize("count", [1, 3])
def test_a_video_step_stays_on_the_device(count):
    network = runtime.ready(VideoNetwork, None, META)
    centres, neighbours = (network.embed(torch.empty(n, 3, 96, 112, device=META)) for n in (count, 4 * count))
    aligned = network.align(centres, neighbours, torch.ones(4 * count, dtype=torch.bool, device=META))
    assert network.restore(aligned).shape == (count, 3, 96, 112)
