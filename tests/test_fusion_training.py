"""The training of the video network's second pass."""

import numpy as np
import torch
from PIL import Image
from scenery import rainy_clip, scene

from derain_core.runtime import checkpoint
from derain_core.training import footage, fusion
from derain_core.training.loop import Plan, train
from derain_core.training.scenes import Scenes, Sources
from derain_core.training.synthesis import particles
from derain_core.training.synthesis.codec import through_h264
from derain_core.video.network import VideoNetwork


def sources(folder):
    for index, frame in enumerate(rainy_clip(np.arange(4), height=96, width=128)[1]):
        Image.fromarray(frame).save(folder / f"{index}.png")
    return Sources(clips=folder)


def test_weather_only_adds_light_and_fliers_are_solid():
    clip = np.full((6, 64, 64, 3), 0.2, np.float32)
    for seed in range(8):
        added = particles.with_weather(clip, np.random.default_rng(seed)) - clip
        colour, opacity = particles.fliers(np.random.default_rng(seed), 6, 64)
        assert added.min() >= 0 and added.max() > 0.05
        assert opacity.max() > 0.9 and (colour <= opacity + 0.01).all()


def test_the_codec_keeps_the_frames_in_order():
    clip = np.stack([scene(seed, 32, 48) for seed in range(6)])
    errors = np.abs(through_h264(clip, 20).astype(int) - clip).mean((1, 2, 3))
    assert 0 < errors.min() <= errors.max() < 6


def test_footage_of_every_kind_has_one_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(footage, "SIDE", 48)
    torch.manual_seed(0)
    source = footage.Footage(Scenes(sources(tmp_path), torch.device("cpu"), 0))
    assert {(clip.shape, clip.dtype.name) for _ in range(16) for clip in source.draw()} == {((12, 48, 48, 3), "uint8")}


def test_training_adds_a_second_pass_and_leaves_the_first_alone(tmp_path, monkeypatch):
    for module in (footage, fusion):
        monkeypatch.setattr(module, "SIDE", 48)
    monkeypatch.setitem(fusion.FusionTask.shapes, "cpu", (4, 32))  # one clip alone may be all cuts, and teach nothing
    network = checkpoint.load(VideoNetwork)
    network.fusion = None
    first = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    task = fusion.FusionTask(network, Scenes(sources(tmp_path), torch.device("cpu"), 0))
    train(task, Plan(steps=3), tmp_path / "out")
    trained = checkpoint.load(VideoNetwork, tmp_path / "out")
    assert all(torch.equal(tensor, trained.state_dict()[name]) for name, tensor in first.items())
    assert trained.fusion.chooser.tail.weight.abs().max() > 0
    assert not any(parameter.requires_grad for parameter in trained.fusion.parameters())  # `train video` spares it
