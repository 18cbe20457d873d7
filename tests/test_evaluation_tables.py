import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scenery import rainy_clip
from test_evaluation import save

from derain_core.cli import main
from derain_core.datasets.sets import Sample, find_sets
from derain_core.evaluation import shake
from derain_core.evaluation.comparison import Comparison
from derain_core.evaluation.variants import VARIANTS
from derain_core.evaluation.video_tables import angle_table
from derain_core.photo.energies import Prompts
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.runtime import checkpoint
from derain_core.training.tasks import VideoTask
from derain_core.video.network import VideoNetwork


def tables(text):
    """Each Markdown table as rows of cells, without its header."""
    blocks = [block.splitlines()[2:] for block in text.split("\n\n") if block.startswith("|")]
    return [[[cell.strip() for cell in line.strip("|").split("|")] for line in block] for block in blocks]


def save_pairs(folder, rainy, clean):
    sides = {"rain": rainy, "clean": clean}
    return save(folder, {f"{side}/{i}.png": each for side in sides for i, each in enumerate(sides[side])})


def test_every_set_counts_alike():
    comparison = Comparison()
    for name, psnr in (("a", 10), ("a", 20), ("b", 45)):
        comparison.add("method", name, {"psnr": psnr, "change": 1})
    comparison.add("method", "wild", {"change": 4})
    assert tables(comparison.table({"row": "method"})) == [[["row", "30.00", "2.000", "15.00", "45.00"]]]


def test_each_photo_row_runs_its_own_method_once(tmp_path, monkeypatch, capsys):
    runs, shipped = [], checkpoint.load(Prompts).embeddings

    def is_text(prompts):
        return not torch.equal(prompts.embeddings.cpu(), shipped)

    def run(self, pixels, settings, make_guide):
        """Brightens by an amount that tells the methods apart."""
        guide = make_guide(*torch.zeros(2, 1, 3, 32, 32))
        text, noised = is_text(guide.critic.prompts), guide.reference is not guide.original
        runs.append((settings, text, noised))
        assert not is_text(self.prompts)
        sliders = settings.lambda1 / 10 + settings.lambda2 * 2 + settings.ts * 10
        return pixels + np.uint8(sliders + 20 * text + 40 * noised)

    monkeypatch.setattr(PhotoDerainer, "run", run)
    monkeypatch.setattr(Prompts, "rain_odds", lambda self, _: -2 if is_text(self) else 2)
    save_pairs(tmp_path, [120], [100])
    settings = ["--lambda1", "70", "--lambda2", "0.5", "--ts", "0.4"]
    assert main(["tables", "photo", str(tmp_path), "--metrics", "change", *settings]) == 0
    *ablations, accuracy = tables(capsys.readouterr().out)
    assert [[float(row[1]) for row in table[2:]] for table in ablations] == [
        [4, 9, 14, 24, 5, 6, 8, 12],
        [32, 12],
        [10, 12, 13, 14, 16],
        [12, 52],
    ]
    assert len(runs) == len(set(runs))
    assert accuracy[2:] == [["all", "rainy", "1", "0%", "100%"], ["all", "clean", "1", "100%", "0%"]]


def test_injected_roll_is_counter_clockwise():
    _, (level, rolled) = rainy_clip([0, 5])
    samples = [Sample("", frame, frame) for frame in (level, level, rolled)]
    untouched, injected, truth = shake.moved(samples, shake.jolts(3, 5))
    assert np.abs(injected.clean.astype(int) - truth.clean).mean() < 1
    assert np.array_equal(untouched.rainy, level[19:-19, 25:-25])


def test_a_tracker_that_reports_nothing_errs_by_the_whole_shake(tmp_path):
    blind = SimpleNamespace(stream=lambda frames: (SimpleNamespace(angle_deg=0, velocity_deg=0) for _ in frames))
    clips = find_sets([save_pairs(tmp_path, *rainy_clip([0] * 4, height=48, width=64))], video=True)
    whole = f"{np.sqrt(np.mean(np.diff(shake.shaky(4)[:, 0]) ** 2)):.4f}°"
    assert [row[2:] for row in tables(angle_table(clips, blind))[0]] == [[whole] * 2, [whole] * 2, ["0.0000°"] * 2]


def test_the_shipped_network_finds_the_shake(tmp_path, capsys):
    assert main(["tables", "video", str(save_pairs(tmp_path, *rainy_clip([0, 1, 2]))), "--tables", "angles"]) == 0
    (rows,) = tables(capsys.readouterr().out)
    assert [float(error.strip("°")) for row in rows for error in row[2:]] == pytest.approx([0] * 6, abs=0.1)


def test_video_tables_train_each_variant_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(VideoTask.shapes, "cpu", (1, 48))
    clip = save_pairs(tmp_path / "clip", *rainy_clip([0, 1, 2], height=80, width=120))
    command = ["tables", "video", str(clip), "--runs", str(tmp_path / "runs"), "--steps", "1", "--device", "cpu"]
    assert main([*command, "--clean", str(clip / "clean")]) == 0
    ablation, rotation, _ = tables(capsys.readouterr().out)
    assert [row[0] for row in ablation[1:]] == [row[0] for row in rotation] == [v.title for v in VARIANTS.values()]
    assert all(0 < float(bits) <= np.log2(5 * 64) + 0.01 for row in rotation for bits in row[4:])
    for name, variant in VARIANTS.items():
        assert checkpoint.load(VideoNetwork, tmp_path / "runs" / f"{name}-1").config.items() >= variant.config.items()

    assert main([*command, "--tables", "2"]) == 0  # with no material to train on
    assert tables(capsys.readouterr().out) == [ablation]


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["photo", ".", "--preset", "fast"], "no guidance"),
        (["photo", ".", "--preset", "paper"], "leave Table 7 out"),
        (["video", "."], "no clean twin"),
        (["video", "--dry", ".", "--limit", "1"], "two frames"),
        (["video", "--dry", "."], "no finished run"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, monkeypatch, capsys, arguments, fault):
    monkeypatch.chdir(save(tmp_path, {"1.png": 0, "2.png": 0}))
    assert main(["tables", *arguments]) == 1
    assert fault in capsys.readouterr().err


def test_variants_train_without_the_apps_libraries():
    absent = ("av", "gradio", "pillow_heif", "imageio_ffmpeg", "torchmetrics", "open_clip", "huggingface_hub")
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import derain_core.evaluation.variants"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent.parent).returncode == 0
