"""Which device is chosen and what the user is told, on machines that torch is made to describe."""

import pytest
import torch

from derain_core import DerainError
from derain_core.runtime import devices

CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"
CAPABILITIES = {"GTX 1080": (6, 1), "V100": (7, 0), "T4": (7, 5), "RTX 4090": (8, 9), "Future": (13, 0)}


@pytest.fixture
def machine(monkeypatch):
    def describe(*gpus, kernels=CUDA_13, cuda="13.0", driver=True, mps=False):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: gpus[index])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: CAPABILITIES[gpus[index]])
        monkeypatch.setattr(torch.cuda, "get_arch_list", kernels.split)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr("shutil.which", lambda name: name if driver else None)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices._say_once.cache_clear()
    return describe


@pytest.mark.parametrize(
    ("gpus", "kernels", "chosen"),
    [
        (["T4"], CUDA_13, "cuda"),
        (["RTX 4090"], CUDA_13, "cuda"),
        (["Future"], CUDA_13, "cuda"),
        (["GTX 1080"], "sm_50 sm_60 sm_70 sm_90a", "cuda"),
        (["T4"], "gfx90a gfx1100", "cuda"),
        (["GTX 1080", "T4"], CUDA_13, "cuda:1"),
    ],
)
def test_a_gpu_with_kernels_is_the_default(machine, caplog, gpus, kernels, chosen):
    machine(*gpus, kernels=kernels)
    assert (devices.choose_device(), caplog.messages) == (torch.device(chosen), [])


@pytest.mark.parametrize(
    ("gpus", "options", "reason"),
    [
        (["GTX 1080"], {}, "no kernels for the GTX 1080"),
        (["V100"], {}, "no kernels for the V100"),
        (["Future"], {"kernels": "sm_90 sm_120"}, "no kernels for the Future"),
        ([], {"cuda": None}, "built without CUDA"),
        ([], {}, "too old for PyTorch"),
    ],
)
def test_an_nvidia_owner_on_the_cpu_is_told_why_once(machine, caplog, gpus, options, reason):
    machine(*gpus, **options)
    assert devices.choose_device() == devices.choose_device() == torch.device("cpu")
    (message,) = caplog.messages
    assert reason in message
    with pytest.raises(DerainError, match=reason):
        devices.choose_device("cuda")


def test_nothing_is_said_to_those_who_have_or_want_no_gpu(machine, caplog, monkeypatch):
    machine(driver=False, mps=True)
    assert devices.choose_device().type == "cpu"
    machine("V100")
    assert devices.choose_device("cpu").type == "cpu"
    machine()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (devices.choose_device().type, caplog.messages) == ("cpu", [])


def test_apples_gpu_is_accepted_as_untested(machine, caplog):
    machine(driver=False, mps=True)
    assert "untested" in devices.describe(devices.choose_device("mps"))
    assert "untested" in caplog.text
    machine("T4")
    with pytest.raises(DerainError, match=r"'mps' is not available; this machine has cpu, cuda, cuda:0$"):
        devices.choose_device("mps")
