"""`derain space`, and the app as a Space runs it. Nothing here talks to a real Space."""

import os
import pickle
import subprocess
import sys
from importlib import metadata

import pytest
from gradio_client import handle_file
from huggingface_hub import SpaceCard
from media_files import cut_short, make_clip, names, probe
from mock_hub import TOKEN, mock_hub
from scenery import psnr, rainy_photo
from web import ROOT, load, running, save, save_clip

from derain_core import DerainError, PhotoSettings
from derain_core.cli import main
from derain_core.media.clip_reader import read_clip
from derain_core.ui import hosted


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def upload(hub, token, home, *arguments):
    """In a new process, as the hub's client reads its address on import."""
    mock = {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
    command = [sys.executable, "-m", "derain_core", "space", "ada/derain", *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | mock, capture_output=True, text=True)


def test_a_dry_run_assembles_the_folder(tmp_path, capsys):
    assert main(["space", "--dry-run", "--hardware", "zerogpu", "-o", str(tmp_path)]) == 0
    assert capsys.readouterr().out == f"{tmp_path}\n"
    assert names(tmp_path) == ["README.md", "app.py", "assets", "checkpoints", "derain_core", "requirements.txt"]
    card = SpaceCard.load(tmp_path / "README.md").data
    assert (card.sdk, card.sdk_version, card.python_version) == ("gradio", metadata.version("gradio"), "3.12")
    ours = (ROOT / "requirements.txt").read_text().splitlines()
    assert (tmp_path / "requirements.txt").read_text().splitlines() == [*ours, "spaces", "torch<2.12"]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_folder_in_use_and_a_missing_name_are_refused(tmp_path, capsys):
    (tmp_path / "app.py").write_text("mine")
    assert main(["space", "--dry-run", "-o", str(tmp_path)]) == main(["space"]) == 1
    assert contents(tmp_path) == {"app.py": b"mine"}
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_the_upload_is_private_and_whole_and_drops_stale_modules(tmp_path):
    with mock_hub({"derain_core/stale.py": b"", "notes.md": b"kept"}) as hub:
        result = upload(hub, TOKEN, tmp_path / "home", "-o", tmp_path / "space", "--hardware", "zerogpu")
    assert (result.returncode, result.stdout) == (0, f"{hub.url}/spaces/ada/derain\n"), result.stderr
    assert hub.created.items() >= {"type": "space", "sdk": "gradio", "hardware": "zero-a10g"}.items()
    assert hub.created["visibility"] == "private"
    assert hub.files == contents(tmp_path / "space") | {"notes.md": b"kept"}


def test_a_refused_upload_gets_one_line(tmp_path):
    with mock_hub({}) as hub:
        result = upload(hub, "hf_wrong", tmp_path)
    (line,) = result.stderr.splitlines()
    assert line.startswith("derain: ada/derain: could not upload")
    assert (result.returncode, hub.files) == (1, {})


@pytest.fixture
def leases(monkeypatch):
    """Stands in for ZeroGPU's worker, which pickles all that goes in and out. Lists the seconds asked for."""
    asked, task = [], hosted.leased

    def leased(*arguments):
        asked.append(hosted.duration(*arguments))
        for result in task(*pickle.loads(pickle.dumps(arguments))):
            yield pickle.loads(pickle.dumps(result))

    monkeypatch.setattr(hosted, "leased", leased)
    return asked


def test_every_job_and_its_faults_can_cross_to_a_worker(tmp_path, leases):
    engine, fast, rainy = hosted.HostedEngine(), PhotoSettings(preset="fast"), rainy_photo()[0]
    (step,) = engine.photo_steps(rainy, fast)
    list(engine.restore_photo(save(rainy, tmp_path / "in.png"), tmp_path / "out.png", fast))
    assert (load(tmp_path / "out.png") == step.picture).all()
    assert list(engine.restore_clip(read_clip(make_clip(tmp_path / "in.mp4")), tmp_path / "out.mp4"))[-1] == (20, 20)
    assert engine.attention({0: rainy}, 0, 5, 5).startswith("<svg")
    with pytest.raises(DerainError, match=r"in\.png: is damaged"):
        list(engine.restore_photo(cut_short(tmp_path / "in.png"), tmp_path / "other.png", fast))
    assert len(leases) == 5


def test_the_duration_follows_the_jobs_size_up_to_a_limit(tmp_path, leases, inverter):
    clip = read_clip(make_clip(tmp_path / "in.mp4", "-preset ultrafast", video="color=s=1920x1080:r=25:d=8"))
    for end in (1, 7.66):
        next(job := hosted.HostedEngine().restore_clip(clip.trimmed(0, end), tmp_path / "out.mp4"), None)
        job.close()
    assert leases == [30, 100]
    with pytest.raises(DerainError, match="trim the clip"):
        next(hosted.HostedEngine().restore_clip(clip, tmp_path / "out.mp4"))


def test_the_folder_installs_in_a_clean_environment_and_serves_both_jobs(tmp_path):
    space, environment = tmp_path / "space", tmp_path / "environment"
    assert main(["space", "--dry-run", "-o", str(space)]) == 0
    # Pinned to the torch at hand, so that uv links it from its cache and does not download gigabytes.
    pins = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in ("torch", "torchvision", "gradio")]
    python, uv = environment / "bin/python", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "-r", space / "requirements.txt", *pins], check=True)

    rainy, clean = rainy_photo()
    with running(python=python, cwd=space, PYTHONPATH="") as app:
        client = app.client(tmp_path)
        photo = client.predict(handle_file(save(rainy, tmp_path / "wet.png")), api_name="/derain_photo")
        clip = client.predict(handle_file(save_clip(tmp_path / "wet.mp4", 5)[0]), api_name="/derain_video")
    assert psnr(load(photo), clean) > psnr(rainy, clean) + 3
    assert len(probe(clip).frames) == 5
