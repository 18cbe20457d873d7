import pytest
import torch
from safetensors.torch import load_file, save_file

from derain_core import DerainError
from derain_core.photo.energies import Prompts
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.runtime import checkpoint, devices
from derain_core.runtime.resources import shipped
from derain_core.video.network import VideoNetwork


@pytest.mark.parametrize("kind", [RainEstimator, CleanPrior, Prompts, VideoNetwork])
def test_shipped_checkpoints_are_small_and_survive_a_round_trip(kind, tmp_path):
    original = shipped("checkpoints") / kind.file_name()
    assert original.stat().st_size < 10e6
    torch.testing.assert_close(load_file(checkpoint.store(checkpoint.load(kind), tmp_path)), load_file(original))


def test_a_folder_brings_its_own_configuration_and_may_hold_one_part(tmp_path):
    checkpoint.store(RainEstimator(widths=[8, 8], blocks=[1, 1]), tmp_path)
    assert checkpoint.load(RainEstimator, tmp_path).config["widths"] == [8, 8]
    assert checkpoint.load(CleanPrior, tmp_path).config == checkpoint.load(CleanPrior).config


def metadata(version="1"):
    return {"kind": "prompts", "version": version, "config": "{}"}


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes((shipped("checkpoints") / path.name).read_bytes()[:-9]), "damaged"),
        (lambda path: torch.save({"tokens": torch.zeros(1)}, path), "damaged"),
        (lambda path: save_file({"weight": torch.zeros(1)}, path), "not a Derain prompts"),
        (lambda path: save_file({"tokens": torch.zeros(1)}, path, metadata()), "damaged"),
        (lambda path: save_file({k: v / 0 for k, v in Prompts().state_dict().items()}, path, metadata()), "not finite"),
        (lambda path: save_file(Prompts().state_dict(), path, metadata("2")), "needs a newer Derain"),
    ],
)
def test_a_bad_checkpoint_is_refused_by_name(tmp_path, write, cause):
    write(tmp_path / "prompts.safetensors")
    with pytest.raises(DerainError, match=rf"prompts\.safetensors: .*{cause}"):
        checkpoint.load(Prompts, tmp_path)


def test_a_folder_without_checkpoints_is_refused(tmp_path):
    with pytest.raises(DerainError, match="holds no Derain checkpoint"):
        checkpoint.weights_folder(tmp_path)


def test_a_hub_repository_is_downloaded(tmp_path, monkeypatch):
    checkpoint.store(Prompts(), tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: {"me/mine": str(tmp_path)}[name])
    assert checkpoint.weights_folder("me/mine") == tmp_path
    with pytest.raises(DerainError, match="me/other: neither a folder nor a hub repository"):
        checkpoint.weights_folder("me/other")


def test_a_missing_device_is_named():
    with pytest.raises(DerainError, match="'cuda:99' is not available"):
        devices.choose_device("cuda:99")


def test_weights_that_cannot_be_reached_are_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(DerainError, match="cannot be reached"):
        checkpoint.weights_folder(tmp_path / ("x" * 300))
