"""--ray, on real clusters that listen on loopback."""

import ipaddress
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from commands import ROOT, SIGNALS, start, until
from media_files import BEEP, beep_time, make_clip, names, picture, probe, shown
from nodes import FATAL_HEIGHT, Fragile
from PIL import Image

from derain_core import DerainError, derain_photo, derain_video
from derain_core.batch import BatchError
from derain_core.cluster.driver import PRIVATE, share_out
from derain_core.cluster.worker import Worker
from derain_core.jobs import segments

needs_ray = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info >= (3, 15), reason="Ray's clusters are for Linux, up to Python 3.14"
)


@pytest.fixture(scope="module", autouse=True)
def private():
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:  # a short name, for Ray's sockets
        patch.setenv("RAY_TMPDIR", folder)
        yield


@pytest.fixture(scope="class")
def nodes():
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(), "PYTHONPATH": paths}).items():
            patch.setenv(name, value)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen([sys.executable, ROOT / "tests/nodes.py"], **pipes) as process:
            process.address = process.stdout.readline().strip()
            yield process


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(segments, "LONGEST", 5)
    (folder := tmp_path / "notes").mkdir()
    for name in ("photo_derainer", "video_derainer"):
        monkeypatch.setattr(f"derain_core.jobs.{name}", partial(Fragile, folder))
    return folder


@needs_ray
class TestTwoNodes:
    """In this order, as the last kills one."""

    def test_photos_go_to_both_and_a_bad_one_fails_alone(self, tmp_path, nodes, notes, caplog):
        (tmp_path / "in").mkdir()
        for name in "abc":
            Image.fromarray(picture()).save(f"in/{name}.png")
        Image.fromarray(picture(FATAL_HEIGHT)).save("in/fatal.png")
        Path("in/bad.png").write_text("no photo")
        with pytest.raises(BatchError) as caught:
            derain_photo("in", "out", rain_layer="rain", ray=nodes.address)
        causes = {failure.path.name: failure.cause for failure in caught.value.failures}
        assert list(causes) == ["bad.png", "fatal.png"]
        assert causes["fatal.png"].startswith("ended 3 workers")
        assert names(tmp_path / "out") == names(tmp_path / "rain") == ["a.png", "b.png", "c.png"]
        assert np.array_equal(Image.open("out/c.png"), ~picture())
        assert (names(notes), names(tmp_path)) == (["head", "second"], ["in", "notes", "out", "rain"])

    def test_a_folder_of_clips_and_the_workers_warnings(self, tmp_path, nodes, notes, caplog):
        (tmp_path / "in").mkdir()
        source = make_clip(tmp_path / "in/a.mkv", "-frames:v 12 -c:v ffv1 -pix_fmt bgr0")
        Path("in/bad.mkv").write_text("no clip")
        with pytest.raises(BatchError, match="1 of 2 files failed"):
            derain_video("in", "out", ray=nodes.address)
        assert np.array_equal(shown(Path("out/a.mkv")), ~shown(source))
        Image.fromarray(picture(channels=4)).save("clear.png")
        (notes / "head").touch(), (notes / "second").touch()
        derain_photo("clear.png", "clear.jpg", ray=nodes.address)
        assert caplog.messages[-1].endswith("clear.jpg: is written without the source's transparency")

    def test_a_killed_nodes_segments_are_redone(self, tmp_path, nodes, notes, caplog):
        source = make_clip(tmp_path / "in.mkv", "-c:v ffv1 -pix_fmt bgr0", "testsrc2=s=96x64:r=10:d=4", BEEP)

        def kill():
            until((notes / "stalled").exists)
            print(file=nodes.stdin, flush=True)

        threading.Thread(target=kill, daemon=True).start()
        output = derain_video("in.mkv", "out.mkv", ray=nodes.address)
        assert caplog.messages == [f"{source}: a worker was lost while it ran this"]
        assert np.array_equal(shown(output), ~shown(source))
        assert (probe(output).times, beep_time(output)) == (probe(source).times, beep_time(source))
        assert names(tmp_path) == ["in.mkv", "notes", "out.mkv"]


def family(pid):
    children = (word for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split())
    return [pid, *(member for child in children for member in family(int(child)))]


def listening(pids):
    """The addresses on which these processes take TCP connections."""
    sockets = {
        os.path.realpath(link).rpartition("socket:")[2] for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()
    }
    rows = (line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:])
    found = (bytes.fromhex(row[1].partition(":")[0]) for row in rows if row[3] == "0A" and f"[{row[9]}]" in sockets)
    addresses = (ipaddress.ip_address(np.frombuffer(words, "=u4").astype(">u4").tobytes()) for words in found)
    return [getattr(address, "ipv4_mapped", None) or address for address in addresses]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@needs_ray
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_local_cluster_is_private_and_ends_with_the_command(tmp_path, monkeypatch, inverter, name):
    monkeypatch.setenv("NODE", "second")
    monkeypatch.setattr(segments, "LONGEST", 5)
    stalls = f"""{SIGNALS}
import functools, nodes, derain_core.jobs.segments
derain_core.jobs.segments.LONGEST = 5
derain_core.jobs.video_derainer = functools.partial(nodes.Fragile, {str(tmp_path)!r})"""
    source = make_clip(tmp_path / "in.mkv", "-c:v ffv1 -pix_fmt bgr0", "testsrc2=s=96x64:r=10:d=4")
    with start(stalls, "video", source, "-o", tmp_path / "out.mkv", "--ray", "local") as process:
        try:
            until((tmp_path / "stalled").exists)
            pids = family(process.pid)
            addresses, programs = listening(pids), [Path(f"/proc/{pid}/cmdline").read_text() for pid in pids]
        finally:
            process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert len(addresses) > 2 and all(address.is_loopback for address in addresses)
    assert not any("dashboard.py" in program for program in programs)  # which reports usage
    until(lambda: not any(map(is_running, pids)))
    output = derain_video(source, tmp_path / "out.mkv", resume=True)  # a cluster's segments serve a local run
    assert np.array_equal(shown(output), ~shown(source))
    assert names(tmp_path) == ["in.mkv", "out.mkv", "stalled"]


@needs_ray
def test_a_cluster_that_cannot_be_had_gets_one_line(tmp_path):
    Image.fromarray(picture()).save(source := tmp_path / "in.png")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(DerainError, match=r"cluster at 127\.0\.0\.1:\d+ cannot be used \(.*refused"):
            derain_photo(source, tmp_path / "out.png", ray=f"127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(DerainError, match="an address is local, auto or HOST:PORT"):
        derain_photo(source, tmp_path / "out.png", ray="nonsense")
    assert names(tmp_path) == ["in.png"]


def test_a_named_gpu_or_a_missing_ray_gets_one_line(tmp_path, monkeypatch):
    Image.fromarray(picture()).save(source := tmp_path / "in.png")
    with pytest.raises(DerainError, match="device must be cpu or cuda"):
        derain_photo(source, tmp_path / "out.png", ray="local", device="cuda:1")
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(DerainError, match="--ray needs Ray"):
        derain_photo(source, tmp_path / "out.png", ray="local")
    assert names(tmp_path) == ["in.png"]


def test_a_worker_without_the_shared_disk_does_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("derain_core.runtime.process.tune", lambda: None)
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    outcome = Worker(tmp_path / "marker").run(1, b"not even read")
    assert f"does not share {tmp_path}" in str(outcome.fault)


@pytest.mark.parametrize(
    ("resources", "device", "slots", "needs"),
    [
        ([{"CPU": 2}], None, 1, {"num_cpus": 2}),
        ([{}, {"CPU": 6}, {"CPU": 16}], None, 7, {"num_cpus": 3}),
        ([{"CPU": 64, "GPU": 8}, {"CPU": 2, "GPU": 1}, {"CPU": 96}], None, 9, {"num_gpus": 1, "num_cpus": 2}),
        ([{"CPU": 16, "GPU": 2}], "cpu", 4, {"num_cpus": 4}),
    ],
)
def test_a_worker_takes_a_gpu_or_a_few_cores(resources, device, slots, needs):
    assert share_out(resources, device) == (slots, needs)
