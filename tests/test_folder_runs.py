"""Folders in and out: subfolders, the count at the end, resuming and overwriting."""

import pytest
from media_files import make_clip, names, picture, probe
from PIL import Image

from derain_core import DerainError, derain_photo, derain_video
from derain_core.cli import main

pytestmark = pytest.mark.usefixtures("inverter")
SHORT = "testsrc2=s=96x64:r=25:d=0.12"
FRAMES = ["000001.png", "000002.png", "000003.png"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(folder, *files):
    for path in (folder / name for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in Image.registered_extensions().keys() - {".mpg"}:
            Image.fromarray(picture()).save(path)
        elif path.suffix == ".txt":
            path.write_text("notes")
        else:
            make_clip(path, "-c:v libx264" if path.suffix == ".3gp" else "", SHORT)
    return folder


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_subfolders_are_mirrored_and_our_own_results_are_never_read(tmp_path, capsys):
    source = fill(tmp_path / "in", "a.jpg", "may/a.jpg", "may/1/b.gif", "may/notes.txt", "c.mp4", ".cache/d.png")
    make_clip(source / "moving.gif")
    for counts in ("3 done", "3 done (3 of them earlier)"):
        assert main(["photo", "in", "-o", "in/dry", "--rain-layer", "in/rain", "--resume"]) == 0
        assert capsys.readouterr().err == f"derain: {counts}, 0 failed, 3 passed over (1 .mp4, 1 .txt, 1 .gif)\n"
    assert tree(source / "dry") == tree(source / "rain") == ["a.png", "may/1/b.png", "may/a.png"]


def test_a_linked_folder_is_counted_and_not_followed(tmp_path, caplog):
    (fill(tmp_path / "in", "a.jpg") / "loop").symlink_to(tmp_path / "in")
    assert tree(derain_photo("in", tmp_path / "dry")) == ["a.png"]
    assert caplog.messages == ["1 done, 0 failed, 1 passed over (1 unopened folder)"]


def test_mirroring_into_a_parent_replaces_no_input(tmp_path):
    fill(tmp_path, "in/a.png", "in/in/a.png")
    with pytest.raises(DerainError, match=r"a\.png: is the input"):
        derain_photo("in", ".", overwrite=True)


def test_a_card_gives_its_clips_and_not_its_thumbnails(tmp_path, capsys):
    fill(tmp_path / "card", "1.MTS", "1.JPG", "2.MTS", "2.mp4", "old/3.mpg", "old/4.3gp", "5.mxf")
    assert main(["video", "card", "-o", "dry"]) == 0
    assert tree(tmp_path / "dry") == ["1.mp4", "2.MTS.mp4", "2.mp4", "5.mov", "old/3.mp4", "old/4.mp4"]
    assert capsys.readouterr().err.splitlines()[-1] == "derain: 6 done, 0 failed, 1 passed over (1 .jpg)"


def test_a_folders_clips_get_a_container_that_holds_the_codec(tmp_path):
    fill(tmp_path / "in", "a.mp4", "b.mkv")
    assert main(["video", "in", "-o", "dry", "--codec", "prores"]) == 0
    assert {path.name: probe(path).codec for path in (tmp_path / "dry").iterdir()} == {
        "a.mov": "prores",
        "b.mkv": "prores",
    }


def test_subfolders_of_frames_are_clips(tmp_path):
    fill(tmp_path / "in", "a/1.jpg", "a/2.jpg", "2024.05/1.jpg")
    assert tree(derain_video("in", tmp_path / "dry")) == ["2024.05/1.png", "a/1.png", "a/2.png"]


def test_frames_stay_one_clip_beside_subfolders(tmp_path, caplog):
    fill(tmp_path / "in", "1.jpg", "2.jpg", "report/removed_rain.mp4")
    assert len(probe(derain_video("in", tmp_path / "dry.mp4")).frames) == 2
    assert caplog.messages == ["in: is read as the frames of one clip, with 1 passed over (1 .mp4)"]


def test_a_slash_names_a_folder(tmp_path):
    fill(tmp_path, "a.mp4", "a.jpg")
    assert main(["video", "a.mp4", "-o", "2024.05.01/"]) == main(["photo", "a.jpg", "-o", "2024.05.02/"]) == 0
    assert (names(tmp_path / "2024.05.01"), names(tmp_path / "2024.05.02")) == (FRAMES, ["a.png"])


def test_resuming_frames_skips_only_a_finished_clip(tmp_path):
    fill(tmp_path, "a.mp4", "dry/notes.txt", "dry/000001.png")
    assert names(derain_video("a.mp4", tmp_path / "dry", resume=True)) == [*FRAMES, "notes.txt"]
    (tmp_path / "dry/000001.png").write_text("finished earlier")
    assert (derain_video("a.mp4", tmp_path / "dry", resume=True) / "000001.png").read_text() == "finished earlier"
    with pytest.raises(DerainError, match="already exists"):  # these frames are of a longer clip
        derain_video("a.mp4", "dry", end=0.05, resume=True)


@pytest.mark.parametrize(
    ("derain", "output"), [(derain_photo, "a.png"), (derain_video, "a.mp4"), (derain_video, "dry")]
)
def test_resuming_needs_an_input_that_is_not_the_output(tmp_path, derain, output):
    fill(tmp_path, "a.png", "a.mp4", "dry/000001.png")
    with pytest.raises(DerainError, match=r"missing: cannot be read \(No such file"):
        derain("missing", output, resume=True)
    with pytest.raises(DerainError, match="is the input"):
        derain(output, output, resume=True)


def test_overwriting_frames_removes_a_longer_clips_and_nothing_else(tmp_path):
    fill(tmp_path, "a.mp4", *(f"dry/{number:06}.png" for number in (1, 2, 3, 4, 5, 202405)), "dry/4.png", "dry/a.txt")
    assert names(derain_video("a.mp4", tmp_path / "dry", overwrite=True)) == [*FRAMES, "202405.png", "4.png", "a.txt"]
    fill(tmp_path, *(f"in/f{number}.jpg" for number in range(8, 12)))
    derain_video("in", "named")
    assert names(derain_video("in", tmp_path / "named", start=0.04, end=0.08, overwrite=True)) == ["f9.png"]
