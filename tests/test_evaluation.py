import csv
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scenery import rainy_clip, rainy_photo, scene, with_rain

from derain_core import DerainError
from derain_core.cli import main
from derain_core.datasets.sets import Sample, find_sets
from derain_core.evaluation.detections import share_kept
from derain_core.evaluation.flicker import Flicker
from derain_core.evaluation.metrics import Scorer
from derain_core.evaluation.quality import score
from derain_core.evaluation.scores import mean
from derain_core.media.text import markdown


def save(root, pictures):
    """Flat grey pictures are given by their level."""
    for name, pixels in pictures.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(flat(pixels) if isinstance(pixels, int) else pixels).save(root / name)
    return root


def flat(level, side=32):
    return np.full((side, side, 3), level, np.uint8)


def levels(pictures):
    return [(each.rainy[0, 0, 0], None if each.clean is None else each.clean[0, 0, 0]) for each in pictures]


def read_csv(folder):
    with (folder / "scores.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_each_folder_of_a_tree_is_paired_by_its_layout(tmp_path):
    layouts = {"ours/rain/a.png": 1, "ours/clean/a.png": 2, "yang/rain-1.png": 3, "yang/norain-1.png": 4}
    save(tmp_path, layouts | {"ntu/a1_Rain/1.png": 5, "ntu/a1_GT/1.png": 6, "dry/a.png": 7, "wild/a.png": 8})
    save(tmp_path, {"zhang/a.png": np.hstack([flat(10), flat(9)])})
    sets = find_sets([tmp_path], dry=[tmp_path / "dry"], side_by_side=[tmp_path / "zhang"])
    assert {each.name: levels(each) for each in sets} == {
        "ours": [(1, 2)],
        "yang": [(3, 4)],
        "a1_Rain": [(5, 6)],
        "dry": [(7, 7)],
        "wild": [(8, None)],
        "zhang": [(9, 10)],
    }


def test_a_limit_spreads_photos_but_keeps_frames_in_a_row(tmp_path):
    save(tmp_path, {f"{index}.png": index for index in range(12)})
    (photos,), (frames,) = (find_sets([tmp_path], video=video, limit=3) for video in (False, True))
    assert [rainy for rainy, _ in levels(photos)] == [0, 4, 8]
    assert [rainy for rainy, _ in levels(frames)] == [0, 1, 2]


def test_namesakes_stay_apart_and_strays_are_reported(tmp_path, capsys):
    save(tmp_path, {"a/test/rain/1.png": 1, "a/test/rain/2.png": 1, "a/test/clean/1.png": 1, "b/test/rain/1.png": 1})
    assert [(each.name, len(each)) for each in find_sets([tmp_path])] == [("a/test", 1), ("b/test", 1)]
    assert "1 left out" in capsys.readouterr().err


def test_video_files_are_paired_too(tmp_path):
    for name, count in (("rain", 3), ("clean", 2)):
        (tmp_path / name).mkdir()
        frames = [Image.fromarray(scene(seed, 48, 64)) for seed in range(count)]
        frames[0].save(tmp_path / name / "a.gif", save_all=True, append_images=frames[1:], duration=40)
    (clip,) = find_sets([tmp_path], video=True, limit=2)
    assert [each.clean.shape for each in clip] == [(48, 64, 3)] * len(clip) == [(48, 64, 3)] * 2
    with pytest.raises(DerainError, match="size or length"):
        list(find_sets([tmp_path], video=True)[0])


def test_psnr_is_on_studio_range_luma_and_capped():
    scorer, sample = Scorer(["psnr", "ssim", "change"]), Sample("", flat(120), flat(100))
    scores = scorer(flat(110), sample)
    assert scores["psnr"] == pytest.approx(20 * np.log10(255 / (10 * 219 / 255)), abs=1e-3)
    assert scores["change"] == 10
    assert scorer(flat(100), sample) == {"psnr": 60, "ssim": pytest.approx(1), "change": 20}


def test_lpips_ranks_damage_and_clip_iqa_agrees_with_piq():
    scorer, clean = Scorer(["lpips", "clipiqa"]), scene(0, 96, 128)
    sample = Sample("", with_rain(clean), clean)
    same, light, heavy = (scorer(cv2.blur(clean, (size, size)), sample) for size in (1, 3, 15))
    assert 0 == same["lpips"] < light["lpips"] < heavy["lpips"] < 1
    assert [same["clipiqa"], heavy["clipiqa"]] == pytest.approx([0.074, 0.196], abs=0.01)  # as piq 0.8 scores them


def test_flicker_ignores_motion_and_sees_a_flash():
    rainy, clean = rainy_clip([0, 1], [(0, 0), (4, -3)])
    flicker = Flicker(*clean)
    assert flicker(*clean)["flicker"] < 0.3 * cv2.absdiff(*clean).mean()
    assert flicker(*rainy)["flicker"] > 2 * flicker(*clean)["flicker"]
    assert flicker(clean[0], clean[1] + 10)["flicker"] == pytest.approx(10, abs=0.5)


def test_eval_writes_table_csv_and_sheet(tmp_path, capsys):
    rainy, clean = rainy_photo()
    root, out = save(tmp_path / "in", {"a/rain/1.png": rainy, "a/clean/1.png": clean, "b/1.png": rainy}), tmp_path / "o"
    command = ["eval", str(root), "-o", str(out), "--preset", "fast", "--metrics", "psnr", "flicker", "change"]
    assert main(command) == 0
    paired, wild = read_csv(out)
    assert float(paired["psnr_result"]) > float(paired["psnr_input"]) + 1
    assert (wild["psnr_result"], wild["change_result"]) == ("", paired["change_result"])
    table = capsys.readouterr().out
    assert f"{float(paired['psnr_input']):.2f} → {float(paired['psnr_result']):.2f}" in table
    assert "Flicker" not in table
    assert (out / "summary.md").read_text(encoding="utf-8") == table
    with Image.open(out / "sheet.png") as sheet:
        assert sheet.height > 2 * rainy.shape[0]
    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0


def test_frames_meet_their_own_references(tmp_path, inverter):
    frames = [scene(seed, 32, 48) // 8 + scene(9, 32, 48) for seed in range(5)]
    save(tmp_path, {f"rain/{index}.png": frame for index, frame in enumerate(frames)})
    save(tmp_path, {f"clean/{index}.png": np.invert(frame) for index, frame in enumerate(frames)})
    assert main(["eval", str(tmp_path), "--video", "-o", str(tmp_path / "o"), "--metrics", "psnr", "flicker"]) == 0
    rows = read_csv(tmp_path / "o")
    assert [row["psnr_result"] for row in rows] == ["60.0"] * 5
    assert [bool(row["flicker_result"]) for row in rows] == [False, True, True, True, True]


def test_names_stay_text(tmp_path, inverter):
    save(tmp_path, {"@set/=1+1.png": 0})
    assert main(["eval", str(tmp_path), "-o", str(tmp_path / "o"), "--seed", "7", "--metrics", "change"]) == 0
    assert [(row["set"], row["picture"]) for row in read_csv(tmp_path / "o")] == [("'@set", "'=1+1.png")]
    assert inverter.settings[0].seed == 7
    assert markdown(["a"], [["<b>|_x_y\n"]]).splitlines()[2] == r"| \<b\>\|\_x_y\\n |"


@pytest.mark.parametrize(
    ("pictures", "options", "fault"),
    [
        ({}, [], "holds no photos"),
        ({"rain/1.png": 0, "clean/1.png": flat(0, 40)}, [], "differs in size"),
        ({"rain/1.png": 0, "mask/1.png": flat(0, 40)}, [], "differs in size from its mask"),
        ({"1.png": flat(0, 8)}, [], "too small"),
        ({"1.png": 0, "2.png": flat(0, 40)}, ["--video"], "is not one clip"),
        ({"1.png": 0}, ["--metrics", "psnr"], "need references"),
        ({"1.png": 0}, ["--ts", "9"], "ts must be"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(tmp_path, inverter, capsys, pictures, options, fault):
    save(tmp_path, pictures)
    assert main(["eval", str(tmp_path), "-o", str(tmp_path / "o"), "--metrics", "change", *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert fault in line
    assert not (tmp_path / "o").exists()


def test_found_and_harm_come_from_the_masks_and_the_worst_picture_is_named(tmp_path, inverter, capsys):
    """Inverted, 128 darkens by 1, 129 by 3 and 131 by 7."""
    mask, half_found = flat(0), flat(128)
    mask[10:20, 10:12], half_found[8:22, 8:14], half_found[10:15, 10:12] = 255, 129, 131
    save(tmp_path, {"m/rain/1.png": half_found, "m/mask/1.png": mask, "m/rain/2.png": 131, "m/mask/2.png": mask})
    assert main(["eval", str(tmp_path), "--metrics", "found", "harm", "flashes"]) == 0
    (row,) = capsys.readouterr().out.splitlines()[2:]
    assert " ".join(row.split()) == "| m | 2 | 75.0 (worst 50.0) | 4.00 (worst 7.00) |"


def test_flashes_removed_is_the_share_of_the_whole_clips_excess():
    rainy = [flat(50) for _ in range(6)]
    rainy[2][4:8, 3], rainy[3][4:16, 9] = 150, 150  # the flashes
    rainy[2][20:23, 3] = rainy[0][20:30, 9] = rainy[2][20:30, 20] = rainy[4][20:30, 20] = 150  # short, first, lasting
    results = [frame.copy() for frame in rainy]
    results[2][4:8, 3], results[3][4:16, 9] = 0, 100
    restored = zip((Sample("", frame, None) for frame in rainy), results, strict=True)
    scores = [scored.result for scored, _ in score(restored, Scorer(["flashes"]), clip=True)]
    assert scores == [{}, {}, {"flashes": 100}, {"flashes": 50}, {}, {}]
    assert mean(scores) == {"flashes": 62.5}


def test_a_detection_is_kept_once_and_only_in_its_class_and_place():
    def findings(*things):
        boxes = torch.tensor([[x, 0.0, x + 10, 10] for _, x in things]).view(-1, 4)
        return {"boxes": boxes, "labels": torch.tensor([label for label, _ in things])}

    wanted = findings((1, 0), (1, 1), (2, 30), (3, 60))
    assert share_kept(findings((1, 0), (9, 30), (3, 65)), wanted) == {"detections": 25}
    assert [share_kept(each, wanted) for each in (wanted, findings())] == [{"detections": 100}, {"detections": 0}]
    assert share_kept(wanted, findings()) == {}


def test_detections_name_the_package_that_they_need(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(DerainError, match="pip install transformers"):
        Scorer(["detections"])
