import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import STAND_IN, posix_only, start
from media_files import cut_short, make_clip, names, picture, probe, shown
from PIL import Image

from derain_core import PhotoSettings
from derain_core.cli import main


def without(*modules):
    return f"sys.modules.update(dict.fromkeys({modules}))"


def test_help_needs_no_heavy_library():
    process = start(without("torch", "av", "pillow_heif", "gradio"), "--help")
    assert "derain a photo" in process.communicate()[0]
    assert process.returncode == 0


@pytest.mark.parametrize(("command", "output"), [("photo", "out.png"), ("video", "out.mp4")])
def test_bad_input_gets_one_line_before_torch_is_imported(tmp_path, command, output):
    (source := tmp_path / "two\nlines.dat").write_text("hello")
    process = start(without("torch"), command, source, "-o", tmp_path / output)
    (line,) = process.communicate()[1].splitlines()
    assert line.startswith(f"derain: {tmp_path}/two\\nlines.dat: is not a")
    assert (process.returncode, names(tmp_path)) == (1, [source.name])


def test_redirected_tables_are_utf_8_whatever_the_code_page():
    table = "from derain_core import cli; cli.ui._run = lambda _: print('λ1')"
    process = start(f"sys.stdout.reconfigure(encoding='cp1252'); {table}", "ui")
    assert process.stdout.buffer.read().strip() == "λ1".encode()
    assert process.wait() == 0


def test_the_command_is_quiet_about_a_cut_tiff_and_av1(tmp_path):
    Image.fromarray(picture()).save(photo := tmp_path / "in.tif", compression="tiff_lzw")
    assert start("", "photo", cut_short(photo), "-o", tmp_path / "out.png").communicate()[1].count("\n") == 1
    clip = make_clip(tmp_path / "in.mkv", "-pix_fmt yuv420p10le")
    prelude = f"{STAND_IN}; net = conftest.Inverter(); import os; os.environ.pop('SVT_LOG', None)"
    assert start(prelude, "video", clip, "-o", tmp_path / "out.webm").communicate() == ("", "")
    assert probe(tmp_path / "out.webm").format == "yuv420p10le"


def test_options_become_settings(tmp_path, monkeypatch, inverter):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(picture()).save("-in.png")
    options = "--preset paper --lambda1 5 --lambda2 0.5 --ts 0.2 --steps 3 --seed 9"
    assert main(["photo", *options.split(), "--output=-out.png", "--", "-in.png"]) == 0
    assert main(["photo", "./-in.png", "-o", "./-out.png", "--overwrite"]) == 0
    assert inverter.settings == [PhotoSettings(5, 0.5, 0.2, 3, 9, "paper"), PhotoSettings()]
    assert np.array_equal(Image.open("-out.png"), ~picture())


def test_a_setting_out_of_range_is_refused(capsys):
    assert main(["photo", "in.png", "-o", "out.png", "--ts", "2"]) == 1
    assert capsys.readouterr().err == "derain: ts must be from 0.01 to 1, not 2.0\n"


def test_a_batch_lists_its_failures(tmp_path, inverter, capsys):
    Image.fromarray(picture()).save(tmp_path / "b.png")
    (tmp_path / "a.png").touch()
    assert main(["photo", str(tmp_path), "-o", str(tmp_path / "out")]) == 1
    failure, summary = capsys.readouterr().err.splitlines()
    assert failure == f"derain: {tmp_path / 'a.png'}: is empty"
    assert summary.startswith("derain: 1 of 2 files failed")
    assert names(tmp_path / "out") == ["b.png"]


def test_video_takes_a_rate_and_a_trim(tmp_path, inverter):
    for number in range(6):
        Image.fromarray(picture()).save(tmp_path / f"{number}.png")
    output = tmp_path / "out" / "clip.mp4"
    assert main(["video", str(tmp_path), "-o", str(output), "--fps", "2", "--start", "1", "--end", "2.5"]) == 0
    assert probe(output).times == [0, 0.5, 1]


@pytest.mark.parametrize("fields", ["prog", "tff"])
def test_video_takes_a_mask_and_a_strength(tmp_path, monkeypatch, inverter, fields):
    monkeypatch.chdir(tmp_path)
    source = shown(make_clip(Path("in.mkv"), f"-vf setfield={fields} -frames 3 -c:v ffv1 -pix_fmt bgr0"))
    (area := np.zeros((64, 96), bool))[11:30, 20:50] = True
    Image.fromarray(area).save("keep.png")
    assert main(["video", "in.mkv", "-o", "kept.mkv", "--keep", "keep.png"]) == 0
    assert main(["video", "in.mkv", "-o", "same.mkv", "--strength", "0"]) == 0
    frames = source.reshape(3, 64, 96, 3)
    assert np.array_equal(shown(Path("kept.mkv")), np.where(area[..., None], frames, ~frames).ravel())
    assert np.array_equal(shown(Path("same.mkv")), source)


def test_ui_options_reach_the_app(monkeypatch):
    calls = []
    monkeypatch.setitem(sys.modules, "derain_core.ui", SimpleNamespace(launch=lambda **options: calls.append(options)))
    assert main(["ui", "--port", "8000", "--auth", "me:a:b"]) == 0
    assert calls == [{"host": None, "port": 8000, "auth": ("me", "a:b"), "device": None, "weights": None}]


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_result(tmp_path, name):
    stalls = f"""{STAND_IN}
import itertools, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored if the tests run in the background
class net:
    def stream(frames, **_):
        yield from itertools.islice(conftest.Inverter().stream(frames), 10)
        print(flush=True)
        for _ in range(600):  # one long sleep would sit out a signal that came just before it
            time.sleep(0.1)"""
    process = start(stalls, "video", make_clip(tmp_path / "in.mp4"), "-o", tmp_path / "out.mp4")
    process.stdout.readline()
    process.send_signal(number := getattr(signal, name))
    assert "Traceback" not in process.communicate(timeout=30)[1]
    left = names(tmp_path)
    if name == "SIGKILL":  # nothing can clean up after it, but the draft is hidden
        assert left.pop(0).startswith(".derain-")
    assert (left, process.returncode) == (["in.mp4"], -number if name == "SIGKILL" else 128 + number)


@posix_only
@pytest.mark.parametrize(
    ("command", "output", "room"),
    [("photo", f"out{suffix}", 999) for suffix in (".png", ".jpg", ".bmp", ".tif", ".webp", ".heic", ".avif")]
    + [("video", "out.mp4", 999), ("video", "out", 999), ("video", "out.mp4", 0), ("video", "out.mkv", 0)],
)
def test_a_full_disk_gets_one_line_and_no_result(tmp_path, command, output, room):
    (source := tmp_path / "in").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(source / "1.png")
    full = f"{STAND_IN}; net = conftest.Inverter(); import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({room},) * 2)"
    process = start(full, command, source / "1.png" if command == "photo" else source, "-o", tmp_path / output)
    assert process.communicate()[1] == f"derain: {tmp_path / output}: cannot be written (File too large)\n"
    assert (process.returncode, names(tmp_path)) == (1, ["in"])
