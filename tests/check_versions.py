"""Derain on other versions than those in `.venv`. CI names this file; `scripts/test` does not collect it."""

import subprocess

from environments import ROOT, new_environment, newest_python, pins, uv
from media_files import names, probe
from scenery import psnr, rainy_photo
from web import load, save, save_clip

OLDEST_PYTHON = "3.12"  # the lower bounds have no wheels for a later one
MEDIA_LIBRARIES = ("av", "imageio-ffmpeg", "numpy", "opencv-python-headless", "pillow", "pillow-heif")


def run_media_tests(python, folder):
    tests = sorted(ROOT.glob("tests/test_media_*.py"))
    subprocess.run([python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", folder, *tests], check=True)


def test_the_wheel_runs_both_jobs_on_the_newest_python(tmp_path):
    uv("build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
    packages = *tmp_path.glob("*.whl"), "pytest", "-c", ROOT / "constraints.txt"
    python = new_environment(tmp_path / "environment", newest_python(), *packages)
    run_media_tests(python, tmp_path / "media")

    rainy, clean = rainy_photo()
    save(rainy, tmp_path / "wet.png")
    save_clip(tmp_path / "wet.mp4", 5)
    for job in ("photo wet.png -o dry.png", "video wet.mp4 -o dry.mp4 --report report", "space --dry-run -o space"):
        subprocess.run([python.with_name("derain"), *job.split()], cwd=tmp_path, check=True)
    assert psnr(load(tmp_path / "dry.png"), clean) > psnr(rainy, clean) + 3
    assert len(probe(tmp_path / "dry.mp4").frames) == 5
    assert list((tmp_path / "environment").rglob("derain_core/py.typed"))
    assert "motion.png" in names(tmp_path / "report")
    assert pins(tmp_path / "space/requirements.txt")["torch"] == pins()["torch"]


def test_files_are_read_and_written_at_the_lower_bounds(tmp_path):
    bounds = (line.partition(">=") for line in (ROOT / "requirements.txt").read_text().splitlines())
    packages = [f"{name}>={version}" for name, _, version in bounds if name in MEDIA_LIBRARIES]
    assert len(packages) == len(MEDIA_LIBRARIES)
    options = "--resolution", "lowest-direct", f"pytest=={pins()['pytest']}"
    run_media_tests(new_environment(tmp_path / "environment", OLDEST_PYTHON, *packages, *options), tmp_path / "media")
