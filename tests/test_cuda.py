"""CUDA against the CPU, on the shipped weights."""

import numpy as np
import pytest
import torch
from scenery import psnr, rainy_clip, rainy_photo

from derain_core import PhotoSettings
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.video.pipeline import VideoDerainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_fast_photo_matches_the_cpu(dtype):
    rainy = rainy_photo()[0].astype(dtype) * (np.iinfo(dtype).max // 255)
    cpu, cuda = (PhotoDerainer(device).run(rainy, PhotoSettings(preset="fast")) for device in ("cpu", "cuda"))
    assert psnr(cpu, cuda) > 55


def test_guided_photo_matches_the_cpu_and_repeats():
    rainy, derainer = rainy_photo()[0], PhotoDerainer("cuda")
    cuda = derainer.run(rainy, PhotoSettings())
    assert psnr(PhotoDerainer("cpu").run(rainy, PhotoSettings()), cuda) > 48
    assert psnr(derainer.run(rainy, PhotoSettings()), cuda) > 60


def test_paper_preset_stays_finite():
    derainer = PhotoDerainer("cuda")
    steps = list(derainer.watch(derainer.prepare(rainy_photo()[0]), PhotoSettings(preset="paper", steps=8)))
    assert np.isfinite([(step.rain_energy, step.content_energy) for step in steps[1:]]).all()


def test_video_matches_the_cpu():
    frames = rainy_clip(np.linspace(0, 6, 40))[0]
    for cpu, cuda in zip(VideoDerainer("cpu").stream(frames), VideoDerainer("cuda").stream(frames), strict=True):
        assert psnr(cpu.pixels, cuda.pixels) > 48
        assert cuda.angle_deg == pytest.approx(cpu.angle_deg, abs=0.02)


def test_a_video_step_never_waits_for_the_gpu():
    frames, derainer = rainy_clip(np.arange(5))[0], VideoDerainer("cuda")
    expected = [frame.pixels for frame in derainer.stream(frames)]  # loading does wait
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(derainer._queue(iter(frames)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert psnr(np.concatenate([batch.pixels() for batch in batches]), np.stack(expected)) > 55


def test_attention_matches_the_cpu():
    frames = rainy_clip(np.linspace(0, 4, 5))[0]
    cpu, cuda = (VideoDerainer(device).attention(frames, 2, 100, 60) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda.biased, cpu.biased, atol=5e-3)


def test_little_gpu_memory_gives_the_same_photo():
    rainy, settings = np.tile(rainy_photo()[0], (6, 4, 1)), PhotoSettings(preset="fast")
    expected, derainer = PhotoDerainer("cuda").run(rainy, settings), PhotoDerainer("cuda")
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 150e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert psnr(derainer.run(rainy, settings), expected) > 40
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
