import sys
import threading
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from media_files import (
    BARS,
    BEEP,
    MOVING,
    beep_time,
    cut_short,
    difference,
    ffmpeg,
    make_clip,
    names,
    picture,
    probe,
    shown,
)
from PIL import Image

from derain_core import DerainError, PhotoSettings, derain_photo, derain_video, jobs
from derain_core.batch import Batch, BatchError
from derain_core.media.clip_reader import read_clip
from derain_core.media.faults import FileError
from derain_core.media.photo_writer import write_photo

pytestmark = pytest.mark.usefixtures("inverter")


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a.bmp", "a.png", "z.TIF"):
        Image.fromarray(picture()).save(folder / name)
    return folder


@pytest.fixture
def report_times(monkeypatch):
    """Replaces the report with one that lists the frames' times."""

    class Report:
        def __init__(self, folder, clip, derainer):
            self.path, self.times = folder / "motion.csv", []

        def __enter__(self):
            return self

        def add(self, time_s, frame):
            self.times.append(time_s)

        def __exit__(self, *error):
            np.savetxt(self.path, self.times)

    monkeypatch.setitem(sys.modules, "derain_core.video.report", SimpleNamespace(Report=Report))
    return lambda folder: np.loadtxt(folder / "motion.csv")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_array_comes_back_as_an_array(channels, dtype):
    pixels = picture(channels=channels, dtype=dtype)
    result = derain_photo(pixels)
    assert result.dtype == dtype
    assert np.array_equal(result, ~pixels)


def test_an_image_comes_back_as_an_image_with_its_alpha():
    assert derain_photo(Image.new("RGBA", (1, 1), (0, 55, 255, 9))).getpixel((0, 0)) == (255, 200, 0, 9)


@pytest.mark.parametrize(
    "array", [np.zeros((4, 4, 3), np.int32), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 4, 3), np.uint8)]
)
def test_an_array_that_is_no_picture_is_refused(array):
    with pytest.raises(DerainError, match="pixels must be"):
        derain_photo(array)


def test_a_file_is_written_with_the_given_settings(photos, tmp_path, inverter):
    settings = PhotoSettings(seed=7)
    output = derain_photo(str(photos / "a.png"), tmp_path / "new" / "out.png", settings)
    assert np.array_equal(Image.open(output), ~picture())
    assert inverter.settings == [settings]


def test_an_existing_result_is_replaced_only_on_request(photos, inverter):
    with pytest.raises(DerainError, match="already exists"):
        derain_photo(photos / "a.png", photos / "a.bmp")
    assert inverter.settings == []
    assert np.array_equal(Image.open(derain_photo(photos / "a.png", photos / "a.bmp", overwrite=True)), ~picture())


def test_an_input_is_never_overwritten(photos, tmp_path):
    (link := tmp_path / "link.png").symlink_to(photo := photos / "a.png")
    clip = make_clip(tmp_path / "in.mp4")
    for derain, source, output in [
        *((derain_photo, photo, output) for output in (photo, link, photos)),
        (derain_photo, Image.open(photo), photo),
        (derain_photo, photos, photos),
        (derain_video, photos, photos),
        (derain_video, clip, clip),
        (derain_video, tmp_path, tmp_path),
    ]:
        with pytest.raises(DerainError, match="is the input"):
            derain(source, output, overwrite=True)


def test_a_batch_goes_on_past_a_bad_file_and_resumes(photos, tmp_path, inverter):
    (photos / "m.jpg").write_text("no photo")
    with pytest.raises(BatchError) as caught:
        derain_photo(photos, tmp_path / "out")
    assert [failure.path.name for failure in caught.value.failures] == ["m.jpg"]
    assert names(tmp_path / "out") == ["a.bmp.png", "a.png.png", "z.png"]
    Image.fromarray(picture()).save(photos / "m.jpg")
    assert "m.png" in names(derain_photo(photos, tmp_path / "out", resume=True))
    assert len(inverter.settings) == 4


def test_a_photo_is_written_while_the_next_is_restored_and_may_fail_alone(photos, tmp_path, inverter, monkeypatch):
    second_began, run = threading.Event(), inverter.run

    def noting_run(pixels, settings):
        if inverter.settings:
            second_began.set()
        return run(pixels, settings)

    def write(photo, path, overwrite):
        assert second_began.wait(30)
        if path.name == "a.bmp.png":
            raise FileError(path, "cannot be written")
        write_photo(photo, path, overwrite)

    inverter.run = noting_run
    monkeypatch.setattr("derain_core.api.photo.write_photo", write)
    with pytest.raises(BatchError) as caught:
        derain_photo(photos, tmp_path / "out")
    assert [failure.path.name for failure in caught.value.failures] == ["a.bmp.png"]
    assert names(tmp_path / "out") == ["a.png.png", "z.png"]


def test_a_fault_of_the_set_up_ends_a_batch(photos, tmp_path, inverter):
    def run(pixels, settings):
        raise DerainError("no weights")

    inverter.run = run
    with pytest.raises(DerainError, match=r"^no weights$"):
        derain_photo(photos, tmp_path / "out")


def test_a_batch_of_photo_jobs_tells_its_progress_and_what_it_left(photos, tmp_path, inverter):
    def left_half(height, width):
        return {"keep": np.tile(np.arange(width) < width // 2, (height, 1))}

    def job(source, output):
        return jobs.restore_photo(source, output, lambda: inverter, PhotoSettings(), masks=left_half)

    batch = Batch({photos / name: tmp_path / f"{name}.png" for name in ("a.png", "absent", "a.bmp", "z.TIF")})
    with closing(batch.steps(job)) as steps:
        shares = [share for _, share in islice(steps, 9)]
    assert shares == [0, 0.125, 0.25, 0.25, 0.5, 0.625, 0.75, 0.75, 0.875]
    assert [path.name for path in batch.written] == ["a.png.png", "a.bmp.png"]
    assert [failure.path.name for failure in batch.failures] == ["absent"]
    assert names(tmp_path) == ["a.bmp.png", "a.png.png", "in"]
    assert np.array_equal(Image.open(batch.written[0]), np.hstack([picture()[:, :28], ~picture()[:, 28:]]))


def test_a_clip_is_derained_with_its_sound_and_report(tmp_path, report_times):
    source = make_clip(tmp_path / "in.mp4", video=f"{MOVING},hue=s=0", sound=BEEP)
    output = derain_video(source, tmp_path / "out.mp4", report=tmp_path / "report")
    assert difference(shown(output), ~shown(source)) < 2
    assert beep_time(output) == beep_time(source)
    assert report_times(tmp_path / "report") == pytest.approx(probe(source).times)


def test_a_folder_of_frames_gives_pngs_with_the_same_stems(photos, tmp_path):
    output = derain_video(photos, tmp_path / "out")
    assert names(output) == ["a.bmp.png", "a.png.png", "z.png"]
    assert np.array_equal(Image.open(output / "z.png"), ~picture())


def test_a_folder_of_clips_gives_clips_and_a_report_each(tmp_path, report_times):
    (folder := tmp_path / "in").mkdir()
    (folder / "0.mp4").touch()
    for name in ("a.mp4", "a.mkv"):
        make_clip(folder / name, video=BARS)
    with pytest.raises(BatchError, match="1 of 3"):
        derain_video(folder, tmp_path / "out", report=tmp_path / "report")
    assert names(tmp_path / "out") == names(tmp_path / "report") == ["a.mkv", "a.mp4"]
    assert len(report_times(tmp_path / "report" / "a.mkv")) == 10


@pytest.mark.parametrize("name", ["out.mp4", "out"])
def test_a_job_closed_early_leaves_nothing(tmp_path, inverter, report_times, name):
    clip = read_clip(make_clip(tmp_path / "in.mp4"))
    job = jobs.restore_clip(clip, tmp_path / name, inverter, report=tmp_path / "report")
    steps = [next(job) for _ in range(3)]
    assert [(step.done, step.total, step.time_s) for step in steps] == [(1, 20, 0), (2, 20, 0.1), (3, 20, 0.2)]
    job.close()
    assert names(tmp_path) == ["in.mp4"]


@pytest.mark.parametrize("angle", [0, 90])
def test_an_interlaced_clip_is_derained_by_field(tmp_path, inverter, angle):
    comb = r"color=s=96x64:r=10:d=0.5,format=gray,geq=lum=10*N+40+100*mod(Y\,2)"
    woven = make_clip(tmp_path / "woven.mkv", "-vf setfield=tff -c:v ffv1", comb)
    ffmpeg(f"-display_rotation {angle} -i", woven, "-c copy", source := tmp_path / "in.mkv")
    clips, stream = [], inverter.stream

    def noting_stream(frames, **controls):
        clips.append(seen := [])
        return stream((seen.append(np.unique(frame).tolist()) or frame for frame in frames), **controls)

    inverter.stream = noting_stream
    output = derain_video(source, tmp_path / "out.mkv")
    assert sorted(clips) == [[[level + 10 * frame] for frame in range(5)] for level in (40, 140)]
    assert np.array_equal(shown(output), ~shown(source))


def test_a_bad_strength_or_mask_is_refused_before_any_work(tmp_path, monkeypatch):
    source = make_clip(tmp_path / "in.mp4")
    monkeypatch.delattr(jobs, "video_derainer")
    with pytest.raises(DerainError, match="strength must be from 0 to 2"):
        derain_video(source, tmp_path / "out.mp4", strength=3)
    with pytest.raises(FileError, match=r"in\.mp4: the keep mask is 56×40, not 96×64"):
        derain_video(source, tmp_path / "out.mp4", keep=picture())


def test_a_higher_crf_gives_a_smaller_clip(tmp_path):
    source = make_clip(tmp_path / "in.mkv", "-c:v ffv1")
    fine, coarse = (derain_video(source, tmp_path / f"{crf}.mkv", crf=crf) for crf in (12, np.int64(40)))
    assert probe(coarse).codec == "h264"  # the source's own codec has no crf
    assert coarse.stat().st_size < fine.stat().st_size / 3


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("derain", [derain_photo, derain_video])
def test_a_name_that_is_too_long_is_a_fault(photos, tmp_path, derain, resume):
    long = tmp_path / ("x" * 300)
    for source, output in ((long, tmp_path / "out"), (photos, long), (photos / "a.png", long.with_suffix(".png"))):
        with pytest.raises(FileError):
            derain(source, output, resume=resume)


def test_what_is_no_picture_or_path_is_a_fault(photos, tmp_path):
    with pytest.raises(DerainError, match=r"a\.bmp: is damaged or cut short"):
        derain_photo(Image.open(cut_short(photos / "a.bmp")))
    with pytest.raises(DerainError, match="source must be a path, a file object, a Pillow image, an array or a"):
        derain_photo([picture()])
    with pytest.raises(DerainError, match=r"keep must be a path, .* not int"):
        derain_photo(picture(), keep=1)
    with pytest.raises(DerainError, match="source must be a path or a binary file object, not list"):
        derain_video([picture()], tmp_path / "out.mp4")
