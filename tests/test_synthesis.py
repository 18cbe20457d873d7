import io

import numpy as np
import pytest
import torch
from PIL import Image
from scenery import psnr, rainy_photo, scene, with_rain

from derain_core.training.scenes import Scenes, Sources
from derain_core.training.synthesis import camera, lifting, rain, streaks
from derain_core.training.synthesis.draws import Draws
from derain_core.video.motion import PoseHead, pyramid


def test_rendered_pairs_differ_by_bright_rain_and_some_are_dry(clean):
    torch.manual_seed(0)
    rainy, dry = Scenes(Sources(clean), torch.device("cpu"), 0).photos(100, 64)
    added = (rainy - dry).mean((1, 2, 3, 4))
    assert rainy.min() >= 0 and rainy.max() <= 1
    assert (added > 1e-3).sum() > 50 and added.min() > -0.01
    assert (rainy == dry).flatten(1).all(1).sum() >= 3


@pytest.mark.parametrize("quality", [55, 85])
def test_the_cameras_jpeg_is_libjpegs(quality):
    photo = rainy_photo()[0][:, :224]
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=quality)
    real, clip = np.array(Image.open(file)), torch.from_numpy(photo).permute(2, 0, 1)[None, None] / 255
    ours = camera.jpeg(clip, torch.full((1, 1, 1, 1, 1), quality))[0, 0].permute(1, 2, 0).clamp(0, 1) * 255
    assert psnr(real, ours.numpy()) > psnr(real, photo) + 6


def test_rain_is_lifted_off_a_plain_wall_or_a_still_shot_and_nothing_off_dry_ones():
    wall, street = np.full((128, 128, 3), 70, np.uint8), scene(0, 128, 128)
    truth = with_rain(0 * wall)[..., :1]
    for layers in (lifting.from_photo(with_rain(wall)), lifting.from_shot([with_rain(street, i) for i in range(7)])):
        assert np.corrcoef(next(layers).ravel(), truth.ravel())[0, 1] > 0.85
    assert not [*lifting.from_photo(scene()), *lifting.from_shot([street] * 7)]


def test_rendered_rolls_have_the_pose_heads_sign_and_size(clean):
    torch.manual_seed(0)
    _, frames, rolls, _ = Scenes(Sources(clean), torch.device("cpu"), 0).clips(40, 128, 5)
    measured = PoseHead()(pyramid(frames[:, 2]), pyramid(frames[:, 3]), (128, 128))[:, 0]
    turned = rolls[:, 3].abs() > 0.005
    assert (measured / rolls[:, 3])[turned].median().item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("slant", [0.0, 0.6, -0.6])
def test_roughened_streaks_stay_straight_unlike_fur(slant):
    torch.manual_seed(0)
    draws, slant = Draws(40, torch.device("cpu")), torch.full((40, 1, 1, 1, 1), slant)
    across, _ = draws.axes(96, slant)
    thread = streaks.roughened(torch.exp(-(across**2)), draws, slant)[..., 16:-16, :]
    drift = (thread * across[..., 16:-16, :]).sum(-1) / (thread.sum(-1) + 1e-6)
    assert drift.std() < 0.35


def test_a_lamps_glow_is_part_of_the_scene_and_only_its_rain_goes():
    torch.manual_seed(0)
    rainy, dry = rain.back_lit_rain(torch.zeros(40, 1, 3, 64, 64))
    assert dry.mean() > 2 * (rainy - dry).mean() > 0
    assert rainy.diff().abs().mean() > 3 * dry.diff().abs().mean()
