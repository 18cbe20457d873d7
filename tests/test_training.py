import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from scenery import psnr, rainy_photo, scene

from derain_core import DerainError, PhotoSettings
from derain_core.cli import main
from derain_core.datasets import material
from derain_core.media.photo_reader import read_pixels
from derain_core.photo.energies import Prompts
from derain_core.photo.networks import CleanPrior, RainEstimator
from derain_core.photo.pipeline import PhotoDerainer
from derain_core.runtime import checkpoint
from derain_core.training import pack, tasks
from derain_core.training.loop import Plan
from derain_core.training.mining import mine
from derain_core.training.run import train_part
from derain_core.training.scenes import Scenes, Sources
from derain_core.training.selection import Selection
from derain_core.training.tasks import EstimatorTask, PriorTask

TINY = {"widths": [16, 16, 32, 32], "blocks": [1, 1, 1, 1]}


def put(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_mining_shows_the_estimator_its_mistakes(tmp_path):
    for index in range(12):
        put(tmp_path / f"{index}.png", np.full((64, 64, 3), 0 if index else 255, np.uint8))
    torch.manual_seed(0)
    scenes = Scenes(Sources(tmp_path), torch.device("cpu"), 0)
    mine(scenes, lambda crops, *_: crops, 32)  # an estimator that takes all that is bright
    assert scenes.clean(100, 32, hard=1).mean() > 2 * scenes.clean(100, 32).mean()
    address = scenes.hard.pixels.data_ptr()
    mine(scenes, lambda crops, *_: 1 - crops, 32)
    assert scenes.clean(100, 32, hard=1).mean() < 0.5 * scenes.clean(100, 32).mean()
    assert scenes.hard.pixels.data_ptr() == address  # which a CUDA graph would go on reading


def test_a_run_mines_again_as_it_goes(tmp_path, clean, monkeypatch):
    seen = []
    monkeypatch.setattr(EstimatorTask, "prepare_steps", 2)
    monkeypatch.setattr(tasks, "mine", lambda _, network, size: seen.append(network.body.tail.weight.norm().item()))
    train_part("estimator", Sources(clean), Plan(steps=6), tmp_path, "cpu", config=TINY)
    assert len(set(seen)) == len(seen) == 3  # and not after the last step


def test_the_perceptual_option_changes_what_the_estimator_learns_and_is_for_it_alone(tmp_path, clean, capsys):
    def train(part, name, *options):
        common = ["--clean", str(clean), "--steps", "1", "--start", "shipped", "--device", "cpu"]
        return main(["train", part, "-o", str(tmp_path / name), *common, *options])

    assert train("estimator", "plain") == train("estimator", "vgg", "--perceptual", "1") == 0
    plain, vgg = (load_file(tmp_path / name / "estimator.state.safetensors")["mean.32"] for name in ("plain", "vgg"))
    assert (plain - vgg).norm() > 0.1 * plain.norm()
    assert train("prior", "prior", "--perceptual", "1") == 1 and "is for the estimator" in capsys.readouterr().err


@pytest.fixture
def many(tmp_path):
    for seed in range(20):
        put(tmp_path / "many" / f"{seed:02}.png", scene(seed, 64, 64))
    return Sources(tmp_path / "many")


def test_held_out_photos_are_not_trained_on(many):
    training, held_out = (Scenes(many, torch.device("cpu"), 0, side).clean_paths for side in (False, True))
    assert (len(training), len(held_out), len({*training, *held_out})) == (19, 1, 20)


def test_validation_does_not_pick_on_the_weights_that_a_run_starts_from(tmp_path, many, monkeypatch):
    monkeypatch.setattr(EstimatorTask, "VALIDATION_SAMPLES", 16)
    task = EstimatorTask(checkpoint.load(RainEstimator), Scenes(many, torch.device("cpu"), 0))
    (selection := Selection(task, tmp_path)).begin()
    assert selection.best == pytest.approx(task.held_out(task.network).validate(), rel=1e-5)


@pytest.mark.parametrize(("start", "config", "stored"), [("shipped", None, False), (None, TINY, True)])
def test_weights_are_stored_only_when_validation_improves(tmp_path, many, monkeypatch, capsys, start, config, stored):
    monkeypatch.setattr(PriorTask, "VALIDATION_SAMPLES", 16)
    train_part("prior", many, Plan(steps=20, rate=0.003 if stored else 0.03), tmp_path, "cpu", start, config)
    assert ("stored" in capsys.readouterr().out) == stored
    state, result = load_file(tmp_path / "prior.state.safetensors"), checkpoint.load(CleanPrior, tmp_path)
    name = "body.head.weight"
    expected = state[f"average.{name}"].half().float() if stored else checkpoint.load(CleanPrior).state_dict()[name]
    assert torch.equal(result.state_dict()[name], expected)
    assert not torch.equal(state[f"average.{name}"], state[f"network.{name}"])


def test_a_run_that_diverges_keeps_the_last_good_weights(tmp_path, clean):
    train_part("prior", Sources(clean), Plan(steps=1), tmp_path, "cpu", config=TINY)
    before = [path.read_bytes() for path in sorted(tmp_path.glob("*.safetensors"))]
    with pytest.raises(DerainError, match="diverged"):
        train_part("prior", Sources(clean), Plan(steps=3, rate=float("inf")), tmp_path, "cpu", config=TINY)
    assert [path.read_bytes() for path in sorted(tmp_path.glob("*.safetensors"))] == before


def test_a_state_without_an_average_resumes(tmp_path, clean):
    train_part("prior", Sources(clean), Plan(steps=1), tmp_path, "cpu", config=TINY)
    state = load_file(path := tmp_path / "prior.state.safetensors")
    save_file({name: tensor.clone() for name, tensor in state.items() if not name.startswith("average.")}, path)
    train_part("prior", Sources(clean), Plan(steps=2), tmp_path, "cpu", config=TINY)
    assert load_file(path)["clock"][0] == 2


def test_an_output_that_is_a_file_is_refused(clean):
    with pytest.raises(DerainError, match="must be a folder"):
        train_part("prior", Sources(clean), Plan(steps=1), clean / "0.png", "cpu")


def test_a_second_gpu_becomes_the_current_one_before_anything_runs(tmp_path, clean, monkeypatch):
    def chosen(device):
        raise LookupError(str(device))

    monkeypatch.setattr("derain_core.training.run.choose_device", torch.device)
    monkeypatch.setattr(torch.cuda, "set_device", chosen)
    with pytest.raises(LookupError, match="cuda:1"):
        train_part("prior", Sources(clean), Plan(steps=1), tmp_path, "cuda:1")


@pytest.mark.parametrize(
    ("rainy", "dry"),
    [
        ("rain-1.png", "norain-1.png"),
        ("rainy/rain-1.png", "norain-1.png"),
        ("rain/norain-1x2.png", "norain/norain-1.png"),
        ("rain/1.png", "clean/1.png"),
        ("input/1.png", "target/1.png"),
        ("blur/1.png", "sharp/1.png"),
        ("a1_Rain/1.png", "a1_GT/1.png"),
        ("t1_Rain_02/1.png", "t1_GT/1.png"),
        ("1.png", None),
    ],
)
def test_pair_layouts(tmp_path, rainy, dry):
    pair = rainy_photo()
    put(tmp_path / rainy, pair[0] if dry else np.hstack(pair[::-1]))
    if dry:
        put(tmp_path / dry, pair[1])
    np.testing.assert_array_equal(material.pairs(tmp_path), [[pair]])


def test_photos_in_an_unknown_layout_are_not_taken_for_side_by_side_pairs(tmp_path):
    for name, picture in zip(("wet", "dry"), rainy_photo(), strict=True):
        put(tmp_path / name / "1.png", picture)
    with pytest.raises(DerainError, match="holds no pairs"):
        material.pairs(tmp_path)


def test_a_phones_heic_photos_are_material(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(scene())).save(tmp_path / "IMG_1.HEIC", quality=90)
    (path,) = material.picture_paths(tmp_path)
    assert psnr(read_pixels(path), scene()) > 33


def test_weights_without_a_run_are_replaced_only_when_fine_tuned_in_place(tmp_path, clean):
    before = (path := checkpoint.store(CleanPrior(**TINY), tmp_path)).read_bytes()
    with pytest.raises(DerainError, match="already exists"):
        train_part("prior", Sources(clean), Plan(steps=1), tmp_path, "cpu")
    assert path.read_bytes() == before
    train_part("prior", Sources(clean), Plan(steps=1), tmp_path, "cpu", start=str(tmp_path))
    assert path.read_bytes() != before


def test_pairs_can_teach_another_job(tmp_path):
    hazy = (scene() * 0.7 + 70).astype(np.uint8)
    put(tmp_path / "pairs" / "1.png", np.hstack([scene(), hazy]))
    train_part(
        "estimator", Sources(pairs=tmp_path / "pairs"), Plan(steps=60, rate=5e-3), tmp_path / "run", "cpu", config=TINY
    )
    result = PhotoDerainer("cpu", tmp_path / "run").run(hazy, PhotoSettings(preset="fast"))
    assert psnr(result, scene()) > psnr(hazy, scene()) + 8


@pytest.mark.parametrize("part", ["estimator", "prior", "video"])
def test_a_seed_repeats_a_run_and_a_larger_budget_resumes_it(tmp_path, clean, part):
    def train(name, steps):
        train_part(part, Sources(clean), Plan(steps=steps), tmp_path / name, "cpu", config=TINY)
        return load_file(tmp_path / name / f"{part}.state.safetensors")

    first, second = train("a", 2), train("b", 2)
    weights = [name for name in first if name != "clock"]
    assert all(torch.equal(first[name], second[name]) for name in weights)
    resumed = train("a", 3)
    assert resumed["clock"][0] == 3 and resumed["clock"][1] > first["clock"][1]
    assert not all(torch.equal(first[name], resumed[name]) for name in weights)
    assert (tmp_path / "a" / f"{part}.png").exists()


def test_a_time_budget_ends_the_run(tmp_path, clean):
    assert (
        main(["train", "prior", "-o", str(tmp_path), "--clean", str(clean), "--minutes", "0.01", "--start", "shipped"])
        == 0
    )
    assert load_file(tmp_path / "prior.state.safetensors")["clock"][1] >= 0.6


def test_prompts_learn_to_tell_rain_from_none(tmp_path, clean, monkeypatch):
    monkeypatch.setattr("derain_core.training.prompt_examples.VIEWS_PER_RAINY_PHOTO", 2)
    put(tmp_path / "rainy" / "1.png", rainy_photo()[0])
    train_part("prompts", Sources(clean, rainy=tmp_path / "rainy"), Plan(steps=40, rate=3e-3), tmp_path, "cpu")
    pictures = torch.from_numpy(np.stack(rainy_photo())[:, :, :224] / np.float32(255)).permute(0, 3, 1, 2)
    rainy, dry = checkpoint.load(Prompts, tmp_path).rain_odds(PhotoDerainer("cpu").encoder(pictures)[0][:, 0]).sigmoid()
    assert rainy > dry + 0.1


def test_two_processes_share_one_run(tmp_path, clean):
    arguments = ["train", "prior", "--clean", str(clean), "--steps", "2", "--device", "cpu", "-o"]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run([*launcher, "-m", "derain_core", *arguments, tmp_path / "two"], check=True, timeout=300)
    main([*arguments, str(tmp_path / "one")])
    one, two = (load_file(tmp_path / name / "prior.state.safetensors") for name in ("one", "two"))
    assert two["clock"][0] == 2
    assert not torch.allclose(one["mean.12"], two["mean.12"], rtol=0.01, atol=0)  # the second process's batches count


def test_training_on_a_pack_needs_no_app_library(tmp_path, clean):
    pack.pack(clean, tmp_path / "pack", 80)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['gradio', 'av', 'pillow_heif']));"
        "import derain_core.training.run, derain_core.datasets.material as m; print(len(m.clips(m.Path(sys.argv[1]))))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "pack"], text=True) == "1\n"


def test_training_material_passes_the_input_guard(tmp_path):
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(DerainError, match=r"list\.mp4"):
        material.clips(tmp_path)


def test_a_pack_keeps_the_layout_and_the_pictures(tmp_path, clean):
    pack.pack(clean, tmp_path / "pack", 80)
    assert psnr(read_pixels(tmp_path / "pack" / "1.avif"), scene(1)) > 33


def test_a_pack_keeps_pictures_that_share_a_stem(tmp_path):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate(["a.jpg", "a.png"]):
        Image.fromarray(scene(seed)).save(tmp_path / "in" / name)
    pack.pack(tmp_path / "in", tmp_path / "pack", 80)
    assert sorted(path.name for path in (tmp_path / "pack").iterdir()) == ["a.jpg.avif", "a.png.avif"]


def test_a_damaged_state_is_named(tmp_path, clean):
    (tmp_path / "prior.state.safetensors").write_text("cut short")
    with pytest.raises(DerainError, match=r"prior\.state\.safetensors: cannot be resumed"):
        train_part("prior", Sources(clean), Plan(steps=1), tmp_path, "cpu")


def test_missing_material_is_named(tmp_path):
    with pytest.raises(DerainError, match="needs clean material"):
        train_part("prior", Sources(), Plan(steps=1), tmp_path, "cpu")
