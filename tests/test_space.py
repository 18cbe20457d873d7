"""`derain space`, and the app as a Space runs it. Nothing here talks to a real Space."""

import json
import os
import pickle
import subprocess
import sys
from importlib import resources
from zipfile import ZipFile

import pytest
from environments import new_environment, pins
from gradio_client import handle_file
from huggingface_hub import SpaceCard
from media_files import cut_short, make_clip, names, picture, probe
from mock_hub import TOKEN, mock_hub
from photo_files import ultra_hdr
from scenery import psnr, rainy_photo
from web import ROOT, Tab, browser, load, new_page, running, save, save_clip  # noqa: F401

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
    assert (card.sdk, card.sdk_version, card.python_version) == ("gradio", pins()["gradio"], "3.12")
    wanted = pins(tmp_path / "requirements.txt")
    assert wanted.items() - pins().items() == {("torch", "2.13.0"), ("torchvision", "0.28.0"), ("spaces", "")}
    assert pins(ROOT / "requirements.txt").keys() <= wanted.keys()
    assert not wanted.keys() & {"pytest", "playwright", "diffusers"}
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
    assert line.startswith("derain: ada/derain: could not upload; `hf auth login` sets a write token")
    assert (result.returncode, hub.files) == (1, {})


@pytest.mark.parametrize(
    ("status", "hardware", "advice"),
    [
        (402, "cpu", "a CPU Space needs a paid plan, and a free account may use only --hardware zerogpu"),
        (402, "zerogpu", "a free one may host two ZeroGPU Spaces"),
        (400, "cpu", "check the name"),
    ],
)
def test_other_refusals_are_not_blamed_on_the_token(tmp_path, status, hardware, advice):
    with mock_hub({}, refusal=status) as hub:
        (line,) = upload(hub, TOKEN, tmp_path, "--hardware", hardware).stderr.splitlines()
    assert advice in line
    assert "token" not in line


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
    assert engine.attention({0: rainy}, 0, 5, 5, tmp_path / "maps.png").startswith("<svg")
    with pytest.raises(DerainError, match=r"in\.png: is damaged"):
        list(engine.restore_photo(cut_short(tmp_path / "in.png"), tmp_path / "other.png", fast))
    assert len(leases) == 5


def test_the_duration_follows_the_jobs_size_up_to_a_limit(tmp_path, leases, inverter):
    clip = read_clip(make_clip(tmp_path / "in.mp4", "-preset ultrafast", video="color=s=1920x1080:r=25:d=8"))
    for end in (1, 7.66):
        next(job := hosted.HostedEngine().restore_clip(clip.trimmed(0, end), tmp_path / "out.mp4"), None)
        job.close()
    assert leases == [15, 50]
    with pytest.raises(DerainError, match="trim the clip"):
        next(hosted.HostedEngine().restore_clip(clip, tmp_path / "out.mp4"))


def test_the_largest_job_fits_an_anonymous_visitors_day():
    hardware = json.loads(resources.files("spaces").joinpath("zero/configs.json").read_bytes())
    assert hosted.duration(hosted.MAX_WORK) * max(kind["duration_factor"] for kind in hardware) < 120


# Stands in for ZeroGPU, which reads the visitor's login from a queued request, and runs the job in a fork.
SPACE_WITH_A_QUOTA = """
import multiprocessing
from gradio.context import LocalContext
from spaces.zero.gradio import error
from derain_core.ui import hosted

def in_a_fork(work, task, *arguments, leased=hosted.leased):
    assert LocalContext.request.get().url.path.endswith("/queue/join")
    if "spent" in str(arguments[0]):
        raise error("ZeroGPU quota exceeded", "You have exceeded your ZeroGPU quota (15s requested vs. 3s left). ")
    forks = multiprocessing.get_context("fork")
    results = forks.SimpleQueue()
    worker = forks.Process(target=lambda: results.put(list(leased(work, task, *arguments))))
    worker.start()
    yield from results.get()
    worker.join()

hosted.leased, hosted.MAX_WORK = in_a_fork, 1.1
hosted.serve(hosted.HostedEngine())
"""
SANDBOX = "allow-downloads allow-forms allow-same-origin allow-scripts"


@pytest.mark.skipif(sys.platform != "linux", reason="a Space runs on Linux")
def test_in_a_frame_a_spent_quota_is_named_and_a_batch_keeps_its_finished_photos(tmp_path, browser):  # noqa: F811
    sizes = {"a": (40, 56), "large": (1100, 1100), "spent": (40, 56), "c": (40, 56)}
    photos = [save(picture(*size), tmp_path / f"{name}.png") for name, size in sizes.items()]
    (hdr := tmp_path / "b.jpg").write_bytes(ultra_hdr(picture(channels=1)))
    with running("-c", SPACE_WITH_A_QUOTA) as app, new_page(browser, app) as page:
        page.set_content(f'<iframe src="{app.url}" sandbox="{SANDBOX}" width="1200" height="680"></iframe>')
        tab = Tab(page, "Photo", page.frame_locator("iframe"))
        tab.choose_fast()
        tab.upload(*photos[:2], hdr, *photos[2:])
        tab.says("a.png: done")
        assert tab.download("Download PNG", tmp_path).name == "a_derained.png"
        tab.button("Derain all 5 photos").click()
        tab.says("2 of 5 photos done")
        tab.says("b_derained.png: is written without the source's gain map")
        tab.shows("large.png: this is 1.1 times as much as this Space takes")
        tab.shows("ZeroGPU quota exceeded: You have exceeded your ZeroGPU quota (15s requested vs. 3s left).")
        assert ZipFile(tab.download("Download ZIP", tmp_path)).namelist() == ["a_derained.png", "b_derained.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="a Space runs on Linux")
def test_the_folder_installs_as_the_hub_does_it_and_serves_both_jobs(tmp_path):
    space = tmp_path / "space"
    assert main(["space", "--dry-run", "--hardware", "zerogpu", "-o", str(space)]) == 0
    card = SpaceCard.load(space / "README.md").data
    packages = "-r", space / "requirements.txt", f"gradio[oauth,mcp]=={card.sdk_version}", f"spaces=={pins()['spaces']}"
    python = new_environment(tmp_path / "environment", card.python_version, *packages)

    rainy, clean = rainy_photo()
    with running(python=python, cwd=space, PYTHONPATH="") as app:
        client = app.client(tmp_path)
        photo = client.predict(handle_file(save(rainy, tmp_path / "wet.png")), api_name="/derain_photo")
        clip = client.predict(handle_file(save_clip(tmp_path / "wet.mp4", 5)[0]), api_name="/derain_video")
    assert psnr(load(photo), clean) > psnr(rainy, clean) + 3
    assert len(probe(clip).frames) == 5
