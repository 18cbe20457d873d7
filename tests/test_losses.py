import torch
from torchvision.transforms.functional import gaussian_blur

from derain_core.runtime.vgg import Features
from derain_core.training.losses import patch_rmse, perceptual_error, structure_error


def test_the_structure_loss_counts_a_streak_on_a_sky_more_than_one_on_gravel_and_ignores_a_veil():
    sky, streak = torch.full((1, 3, 32, 32), 0.5), torch.zeros(32).index_fill(0, torch.tensor(15), 0.05)
    gravel = sky + 0.1 * torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
    assert structure_error(sky + streak, sky) > 10 * structure_error(gravel + streak, gravel) > 0
    assert structure_error(gravel + 0.05, gravel) < 1e-4 and structure_error(sky, gravel) > 0.8


def test_the_perceptual_loss_counts_blur_more_than_a_veil_that_is_as_wrong_in_pixels():
    gravel = 0.5 + 0.05 * torch.randn(1, 1, 48, 48, generator=torch.Generator().manual_seed(0)).repeat(1, 3, 1, 1)
    blurred, features = gaussian_blur(gravel, [5, 5]), Features(torch.device("cpu"))
    veiled = gravel + patch_rmse(blurred - gravel)
    assert perceptual_error(features, blurred, gravel) > 10 * perceptual_error(features, veiled, gravel) > 0
