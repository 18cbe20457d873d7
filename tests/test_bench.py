from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from derain_core import DerainError, PhotoSettings, derain_photo
from derain_core.benchmark.inputs import draw_clip, draw_photo
from derain_core.benchmark.interfaces import INTERFACES, Case, time_interface
from derain_core.cli import main
from derain_core.media.clip_reader import read_clip
from derain_core.media.photo_reader import read_photo

pytest.importorskip("resource")
SIZE = (64, 48)


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent.parent)  # where `python -m derain_core` works uninstalled


def test_every_seed_gives_another_picture(tmp_path):
    first, second = (read_photo(draw_photo(tmp_path, SIZE, seed)).pixels for seed in (0, 1))
    assert first.shape == (48, 64, 3)
    assert np.abs(first.astype(int) - second).mean() > 10


def test_an_interface_is_timed_once_for_each_file(tmp_path, inverter):
    (results := tmp_path / "results").mkdir()
    clips = [draw_clip(tmp_path, SIZE, seed, frames=3) for seed in (0, 1)]
    seconds, _ = time_interface("api", Case("video", results, None, None), clips)
    assert len(seconds) == 2
    assert [read_clip(path).frame_count for path in results.iterdir()] == [3, 3]


@pytest.mark.parametrize("interface", ["cli", "pipe", "gradio"])
def test_an_interface_leaves_its_result_on_disk(tmp_path, interface):
    with INTERFACES[interface](Case("fast", tmp_path, "cpu", None)) as call:
        call(draw_photo(tmp_path, SIZE, 0))
    assert [read_photo(path).pixels.shape for path in tmp_path.rglob("*.png")] == [(48, 64, 3)]


def test_the_tensor_interface_reads_from_the_result(tmp_path):
    with INTERFACES["tensor"](Case("fast", tmp_path, "cpu", None)) as call:
        corner = call(photo := draw_photo(tmp_path, SIZE, 0))
    expected = derain_photo(read_photo(photo).pixels, settings=PhotoSettings(preset="fast"))
    assert corner == pytest.approx(expected[0, 0, 0] / 255, abs=0.003)


def test_the_interfaces_in_memory_do_the_whole_job(tmp_path, inverter):
    photo, clip = draw_photo(tmp_path, SIZE, 0), draw_clip(tmp_path, SIZE, 0, frames=3)

    def result(interface, job, source):
        with INTERFACES[interface](Case(job, tmp_path, None, None)) as call:
            return call(source)

    assert np.array_equal(result("memory", "fast", photo), ~read_photo(photo).pixels)
    assert np.array_equal(Image.open(result("file", "fast", photo)), ~read_photo(photo).pixels)
    assert result("memory", "video", clip) == 3
    (tmp_path / "out.ts").write_bytes(result("file", "video", clip).getvalue())
    assert read_clip(tmp_path / "out.ts").frame_count == 3


def test_a_failed_job_is_an_error_and_not_a_time(tmp_path):
    with pytest.raises(DerainError, match=r"derain video failed: .*absent\.mp4"):
        time_interface("cli", Case("video", tmp_path, None, None), [tmp_path / "absent.mp4"])


def test_bench_prints_a_row_a_case(capsys):
    assert main(["bench", "--jobs", "fast", "--fronts", "api", "--sizes", "64x48", "--repeats", "1"]) == 0
    _, _, row = capsys.readouterr().out.splitlines()
    cells = [cell.strip() for cell in row.strip("|").split("|")]
    assert cells[:3] == ["fast", "64×48", "api"]
    assert 100 < int(cells[-1]) < 50_000  # megabytes, torch's among them


def test_a_bad_size_gets_one_line(capsys):
    assert main(["bench", "--sizes", "small", "63x48"]) == 1
    assert "not '63x48'" in capsys.readouterr().err
