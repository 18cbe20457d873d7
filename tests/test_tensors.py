"""Tensors and float arrays, on the shipped weights."""

from functools import partial

import numpy as np
import pytest
import torch
from scenery import psnr, scene, with_rain

from derain_core import DerainError, PhotoSettings, derain_photo
from derain_core.api import tensors
from derain_core.media.photo_reader import read_photo
from derain_core.photo.pipeline import PhotoDerainer

FAST = PhotoSettings(preset="fast")
PIXELS = with_rain(scene(0, 64, 96))
LEVELS = torch.from_numpy(PIXELS).movedim(-1, 0)
FLOATS = LEVELS / 255


def levels(picture):
    return (picture.float().cpu() * 255).round().byte().movedim(0, -1).numpy()


@pytest.mark.parametrize("settings", [FAST, PhotoSettings(steps=2)])
def test_a_tensor_gives_what_its_pixels_give_and_is_left_alone(settings):
    source, expected = FLOATS.clone().requires_grad_(), derain_photo(PIXELS, settings=settings)
    result = derain_photo(source, settings=settings)
    assert psnr(levels(result), expected) > 60 > 35 > psnr(PIXELS, expected)
    assert torch.equal(source, FLOATS) and not result.requires_grad
    np.testing.assert_array_equal(derain_photo(LEVELS, settings=settings).movedim(0, -1), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_batch_keeps_its_type_and_each_picture_is_restored_alone(dtype):
    batch = torch.stack([FLOATS, FLOATS.flip(-1)]).to(dtype)
    results = derain_photo(batch, settings=FAST)
    assert (results.shape, results.dtype) == (batch.shape, dtype)
    assert torch.equal(results[1], derain_photo(batch[1], settings=FAST))
    assert psnr(levels(results[0]), derain_photo(PIXELS, settings=FAST)) > 48
    assert derain_photo(batch[:0], settings=FAST).shape == (0, 3, 64, 96)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8"])
@pytest.mark.parametrize("channels", [1, [1], [1, 0], [0, 1, 2], [0, 1, 2, 0]])
def test_a_float_array_comes_back_alike(dtype, channels):
    pixels = PIXELS[::-1, :, channels]
    result = derain_photo((pixels / 255).astype(dtype), settings=FAST)
    assert (result.shape, result.dtype) == (pixels.shape, np.dtype(dtype))
    assert psnr((result * 255.0).round().astype(np.uint8), derain_photo(pixels, settings=FAST)) > 50


def test_dry_doubles_keep_every_bit():
    sky = np.linspace([0.41, 0.52, 0.7], [0.5, 0.6, 0.75], 64)[:, None].repeat(96, 1)
    np.testing.assert_array_equal(derain_photo(sky, settings=FAST), sky)


def test_masks_may_be_tensors_and_act_as_on_pixels():
    keep, erase = torch.zeros(2, 64, 96, dtype=torch.bool)
    keep[:, :30], erase[20:30, 25:60] = True, True
    result = derain_photo(FLOATS, settings=FAST, keep=keep, erase=erase[None].float())
    assert torch.equal(result[:, keep], FLOATS[:, keep])
    assert psnr(levels(result), derain_photo(PIXELS, settings=FAST, keep=keep.numpy(), erase=erase.numpy())) > 45
    assert psnr(levels(result), levels(derain_photo(FLOATS, settings=FAST, keep=keep))) < 42


def test_floats_are_written_at_16_bits(tmp_path):
    written = read_photo(derain_photo(FLOATS, tmp_path / "out.png", FAST)).pixels
    assert psnr(written, derain_photo(PIXELS * np.uint16(257), settings=FAST)) > 90


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (LEVELS.float(), {}, "from 0 to 1, not from"),
        (PIXELS / 127.5 - 1, {}, "from 0 to 1, not from -"),
        (FLOATS * torch.nan, {}, "not from nan"),
        (FLOATS.movedim(0, -1), {}, r"C×H×W .* not \(64, 96, 3\)"),
        (FLOATS.numpy(), {}, r"H×W×C .* not \(3, 64, 96\)"),
        (LEVELS.long(), {}, "not torch.int64"),
        (FLOATS, {"keep": np.ones((4, 5), bool)}, "is 5×4, but the photo is 96×64"),
        (FLOATS, {"rain_layer": "rain.png"}, "need an output"),
        (FLOATS[None], {"output": "out.png"}, "one by one"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(source, options, cause):
    with pytest.raises(DerainError, match=cause):
        derain_photo(source, **options)


@pytest.mark.usefixtures("meta_is_true")
def test_no_picture_leaves_its_device():
    """On the meta device, a copy to the host is an error."""
    derainer, batch = PhotoDerainer("cpu"), torch.empty(2, 4, 240, 300, dtype=torch.float16, device="meta")
    derainer.device = batch.device
    restore = partial(derainer.restore, settings=PhotoSettings(steps=2))
    results = tensors._restore_each(batch, restore, {"keep": np.ones((240, 300), bool)})
    assert (results.shape, results.dtype, results.device) == (batch.shape, batch.dtype, batch.device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_cuda_tensor_stays_there_and_matches_the_cpu():
    result = derain_photo(FLOATS.cuda(), settings=FAST)
    assert result.is_cuda and psnr(levels(result), derain_photo(PIXELS, settings=FAST, device="cpu")) > 55


@pytest.mark.parametrize(
    "huge",
    [
        lambda: np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)),
        lambda: np.broadcast_to(np.float32(0), (20_000, 20_000)),
        lambda: torch.zeros(1).expand(2, 3, 20_000, 20_000),
    ],
)
def test_pixels_in_memory_have_the_limit_of_files(huge):
    with pytest.raises(DerainError, match="20000×20000 picture is over the limit of 250 megapixels"):
        derain_photo(huge())
