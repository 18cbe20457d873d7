"""The API, several visitors at once, the login, the limits and the cleaning up."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from media_files import make_clip, probe
from scenery import psnr, rainy_photo
from web import SMALL_LIMIT, load, running, save, save_clip, server, wait_until  # noqa: F401

from derain_core.ui import scratch

CALLER = """
import sys
from gradio_client import Client, handle_file
Client(sys.argv[1], analytics_enabled=False).predict(handle_file(sys.argv[2]), api_name="/derain_video")
"""


@pytest.fixture
def client(server, tmp_path):  # noqa: F811
    return server.client(tmp_path)


def test_only_two_calls_are_public_and_each_needs_only_its_file(client):
    api = client.view_api(return_format="dict")
    assert (list(api["named_endpoints"]), api["unnamed_endpoints"]) == (["/derain_photo", "/derain_video"], {})
    for call in api["named_endpoints"].values():
        assert [each["parameter_has_default"] for each in call["parameters"]].count(False) == len(call["returns"]) == 1
        assert all(each["python_type"]["description"] for each in call["parameters"])
    examples = [call["parameters"][0]["example_input"]["url"] for call in api["named_endpoints"].values()]
    assert examples == ["street.jpg", "yard.mp4"]
    assert client.config["analytics_enabled"] is False


def test_a_photo_alone(client, tmp_path):
    rainy, clean = rainy_photo()
    result = Path(client.predict(handle_file(save(rainy, tmp_path / "wet.png")), api_name="/derain_photo"))
    assert result.name == "wet_derained.png"
    assert psnr(load(result), clean) > psnr(rainy, clean) + 3


def test_a_clip_alone_and_trimmed(client, tmp_path):
    source = save_clip(tmp_path / "wet.mkv", 6)[0]
    whole = probe(client.predict(handle_file(source), api_name="/derain_video"))
    assert (len(whole.frames), whole.tracks) == (6, probe(source).tracks)
    assert len(probe(client.predict(handle_file(source), end=0.4, api_name="/derain_video")).frames) == 2
    assert len(probe(client.predict(handle_file(source), start="1", api_name="/derain_video")).frames) == 2
    with pytest.raises(AppError, match="Start needs a number"):
        client.predict(handle_file(source), start="soon", api_name="/derain_video")


def test_a_client_that_has_gone_gives_up_its_place(server, tmp_path):  # noqa: F811
    long = make_clip(tmp_path / "gone.mp4", "-preset ultrafast", video="testsrc2=s=96x64:r=25:d=1200")
    caller = subprocess.Popen([sys.executable, "-c", CALLER, server.url, long])
    try:
        wait_until(lambda: server.files("*.partial"))
    finally:
        caller.kill()
        caller.wait()
    wait_until(lambda: not server.files("*.partial"))
    assert server.files("gone_derained.*") == []


@pytest.mark.parametrize("call", ["/derain_photo", "/derain_video"])
def test_a_fault_names_the_file_and_not_the_servers_folders(client, tmp_path, call):
    (bad := tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(AppError, match=r"^notes\.txt: is not a"):
        client.predict(handle_file(bad), api_name=call)


def test_eight_visitors_with_one_file_name_each_get_their_own_result(server, tmp_path):  # noqa: F811
    def visit(number):
        (folder := tmp_path / str(number)).mkdir()
        rainy, clean = rainy_photo(number)
        upload = handle_file(save(rainy, folder / "same.png"))
        return psnr(load(server.client(folder).predict(upload, "fast", api_name="/derain_photo")), clean)

    with ThreadPoolExecutor(8) as pool:
        assert min(pool.map(visit, range(8))) > 28
    (root,) = server.files("derain-ui-*")
    assert len({path.relative_to(root).parts[0] for path in server.files("same_derained.png")}) == 8
    listing = httpx.get(f"{server.url}/gradio_api/file={root}")
    assert listing.status_code == 403  # so nobody can find another's folder


def test_login_upload_limit_and_shutdown_in_the_middle_of_a_job(tmp_path):
    with running("-c", SMALL_LIMIT, "ui", "--auth", "ada:secret") as app:
        assert httpx.get(f"{app.url}/config").status_code == 401
        client = app.client(tmp_path, auth=("ada", "secret"))
        too_large = {"files": ("big.png", bytes(2**20 + 1))}
        assert httpx.post(f"{app.url}/gradio_api/upload", files=too_large, cookies=client.cookies).status_code == 413

        long = make_clip(tmp_path / "long.mp4", video="color=s=320x240:r=25:d=400")
        client.submit(handle_file(long), api_name="/derain_video")
        wait_until(lambda: app.files("*.partial"))
        app.process.terminate()
        assert app.process.wait(60) == 0
        assert app.files() == []


def test_the_sweep_spares_a_folder_in_which_anything_is_recent(tmp_path):
    for name in ("idle/run/result.png", "working/upload.mp4", "working/run/draft.mp4", "stray"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    long_ago = time.time() - scratch.IDLE_S - 1
    for path in tmp_path.rglob("*"):
        os.utime(path, (long_ago, long_ago))
    (tmp_path / "working/run/draft.mp4").touch()
    scratch.sweep(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["working"]
    assert (tmp_path / "working/upload.mp4").exists()


def test_a_workspace_keeps_only_what_the_page_may_still_show(tmp_path, monkeypatch):
    monkeypatch.setenv(scratch.VARIABLE, str(tmp_path))
    files = scratch.Workspace()
    runs = [files.folder("run") for _ in range(4)]
    assert set(files.root.iterdir()) == set(runs[-2:])
    latest = files.folder("run", runs[-2])
    assert set(files.root.iterdir()) == {runs[-2], latest}
