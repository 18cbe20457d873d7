import csv
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from media_files import BEEP, make_clip, names, probe
from PIL import Image
from scenery import rainy_clip, scene, with_rain

from derain_core import derain_video
from derain_core.media.clip_reader import read_clip
from derain_core.video import plots
from derain_core.video.pipeline import VideoDerainer
from derain_core.video.report import Report

FILES = ["attention.png", "motion.csv", "motion.png", "rain_direction.csv", "rain_direction.png", "removed_rain.mp4"]


def table(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return {name: [float(row[name]) for row in rows] for name in rows[0]}


@pytest.mark.parametrize("angles", [[0, 1, 3, 2, 0, -1], [0]])
def test_the_report_gives_the_true_roll(tmp_path, angles):
    (frames := tmp_path / "frames").mkdir()
    for index, pixels in enumerate(rainy_clip(angles)[0]):
        Image.fromarray(pixels).save(frames / f"{index}.png")
    derain_video(frames, tmp_path / "out", report=tmp_path / "report", fps=10)
    assert names(tmp_path / "report") == FILES
    motion = table(tmp_path / "report/motion.csv")
    assert list(motion) == ["frame", "time_s", "angle_deg", "velocity_deg"]
    assert motion["frame"] == list(range(len(angles)))
    assert motion["time_s"] == pytest.approx(np.arange(len(angles)) / 10)
    assert motion["angle_deg"] == pytest.approx(angles, abs=0.3)
    assert motion["velocity_deg"] == pytest.approx(np.abs(np.diff(angles, prepend=0)), abs=0.2)


def test_the_rain_is_written_silent_with_its_lean_and_few_frames_are_held(tmp_path):
    clip = read_clip(make_clip(tmp_path / "in.mp4", video="color=s=160x120:r=10:d=2", sound=BEEP))
    clean, held = scene(height=120, width=160), []
    with Report(tmp_path / "report", clip, VideoDerainer("cpu")) as report:
        for index in range(20):
            rainy = with_rain(clean, index, lean_deg=20) if index < 15 else clean.copy()
            held.append(weakref.ref(rainy))
            report.add(index / 10, SimpleNamespace(source=rainy, pixels=clean, angle_deg=0, velocity_deg=0))
        del rainy
        assert sum(frame() is not None for frame in held) == 5
    leans = table(tmp_path / "report/rain_direction.csv")["lean_deg"]
    assert leans == pytest.approx([20] * 15 + [np.nan] * 5, abs=3, nan_ok=True)
    rain = probe(tmp_path / "report/removed_rain.mp4")
    assert (rain.times, rain.tracks) == (pytest.approx(clip.times[:-1]), [])
    wet, dry = (rain.frames[index].to_ndarray(format="rgb24") for index in (0, -1))
    assert dry.max() < 10 < 100 < wet.max()


def test_the_attention_figure_passes_over_copies(tmp_path, monkeypatch):
    clip = read_clip(make_clip(tmp_path / "in.mp4", video="color=s=96x64:r=10:d=2.1"))
    drawn, figure = [], plots.attention_figure
    monkeypatch.setattr(plots, "attention_figure", lambda maps, *rest: drawn.append(maps.frames) or figure(maps, *rest))
    with Report(tmp_path / "report", clip, VideoDerainer("cpu")) as report:
        for index, pixels in enumerate(np.repeat(rainy_clip(np.zeros(7), height=64, width=96)[0], 3, 0)):
            report.add(index / 10, SimpleNamespace(source=pixels, pixels=pixels, angle_deg=0, velocity_deg=0))
    assert drawn == [[3, 6, 10, 12, 15]]


def test_a_run_that_fails_writes_no_report(tmp_path):
    clip, pixels = read_clip(make_clip(tmp_path / "in.mp4")), scene(height=64, width=96)
    with pytest.raises(KeyboardInterrupt), Report(tmp_path / "report", clip, VideoDerainer("cpu")) as report:
        report.add(0, SimpleNamespace(source=pixels, pixels=pixels, angle_deg=0, velocity_deg=0))
        raise KeyboardInterrupt
    assert names(tmp_path / "report") == []
