"""Segments and --resume. Here a segment has 5 frames, so a clip of 20 is long."""

import json
import shutil
import signal
from itertools import islice

import numpy as np
import pytest
from commands import SIGNALS, STAND_IN, posix_only, start
from media_files import BEEP, beep_time, cut_short, ffmpeg, make_clip, names, picture, probe, shown
from PIL import Image
from scenery import rainy_clip

from derain_core import DerainError, derain_video
from derain_core.jobs import segments
from derain_core.media.clip_reader import read_clip
from derain_core.runtime.resources import shipped

LOSSLESS = "-c:v ffv1 -pix_fmt bgr0"
UNEVEN = "-vf settb=1/90000,setpts=(N+0.4*sin(N))/9.7/TB -fps_mode passthrough -enc_time_base 1/90000"


@pytest.fixture(autouse=True)
def short_segments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(segments, "LONGEST", 5)


@pytest.fixture
def source(tmp_path):
    return make_clip(tmp_path / "in.mkv", LOSSLESS)


def stopped(derainer, after, *arguments, **options):
    """Ctrl-C, once that many frames are restored."""
    stream = derainer.stream

    def stopping(frames, **controls):
        yield from islice(stream(frames, **controls), after)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(derainer, "stream", stopping)
        derain_video(*arguments, **options)


def unbroken(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "LONGEST", 250)
        return derain_video(*arguments, **options)


def store(folder):
    (found,) = folder.glob(".*segments")
    return found


def stamps(folder):
    return {segment.name: (segment / "seal").stat().st_mtime_ns for segment in store(folder).glob("0*")}


def test_a_stopped_run_says_how_to_go_on_and_resume_redoes_no_segment(tmp_path, source, inverter, caplog):
    stopped(inverter, 7, source, "out.mkv")
    assert names(tmp_path) == [store(tmp_path).name, "in.mkv"]
    kept = f"5 of 20 frames are kept in {store(tmp_path).name}; the same command with --resume goes on"
    assert caplog.messages == [f"out.mkv: {kept}"]
    first = stamps(tmp_path)
    stopped(inverter, 17, source, "out.mkv", resume=True)
    assert len(stamps(tmp_path)) == 3
    assert first.items() < stamps(tmp_path).items()
    assert np.array_equal(shown(derain_video(source, "out.mkv", resume=True)), ~shown(source))
    assert names(tmp_path) == ["in.mkv", "out.mkv"]


def test_a_run_that_finishes_no_segment_leaves_nothing(tmp_path, source, inverter):
    for output in ("out.mkv", "frames/"):
        stopped(inverter, 3, source, output)
    assert names(tmp_path) == ["in.mkv"]


def test_a_short_clip_is_written_in_one_piece(source, inverter, monkeypatch):
    monkeypatch.delattr("derain_core.api.video.restore_long_clip")
    assert len(probe(derain_video(source, "out.mkv", end=0.5)).frames) == 5


@pytest.mark.parametrize(
    ("name", "options", "trim"),
    [
        ("in.mp4", f"{UNEVEN} -g 10", {}),
        ("in.mp4", "-g 10", {"start": 0.55, "end": 5.8}),
        ("in.ts", "-c:v libx264 -g 7 -x264-params open-gop=1", {}),
        ("in.ts", "-g 7 -bf 2 -vf setfield=tff -flags +ildct -r 25", {"end": 4}),
        ("in.avi", "-c:v libx264 -g 10", {}),
        ("in.h264", "-g 10", {}),
    ],
)
def test_a_resumed_clip_has_the_frames_times_and_sound_of_an_unbroken_one(tmp_path, inverter, name, options, trim):
    sound = None if name == "in.h264" else BEEP
    source = make_clip(tmp_path / name, options, "testsrc2=s=96x64:r=10:d=6", sound)
    whole = unbroken(source, "whole.mkv", codec="ffv1", **trim)
    stopped(inverter, read_clip(whole).frame_count - 4, source, "out.mkv", codec="ffv1", **trim)
    output = derain_video(source, "out.mkv", codec="ffv1", resume=True, **trim)
    assert np.array_equal(shown(output), shown(whole))
    assert (probe(output).times, probe(output).duration) == (probe(whole).times, probe(whole).duration)
    assert not sound or beep_time(output) == beep_time(whole)


def test_a_folder_of_frames_resumes_under_its_own_names(tmp_path, inverter):
    (frames := tmp_path / "in").mkdir()
    for number in range(12):
        Image.fromarray(picture() + np.uint8(number)).save(frames / f"f{number}.png")
    stopped(inverter, 9, frames, "out")
    assert names(tmp_path / "out") == [".derain-segments"]
    assert names(derain_video(frames, "out", resume=True)) == names(frames)
    assert all(np.array_equal(Image.open(f"out/f{n}.png"), ~(picture() + np.uint8(n))) for n in range(12))


@pytest.mark.parametrize(("copies", "strength"), [(1, 2), (3, 1)])
def test_the_network_leaves_no_seam_and_the_report_is_the_same(tmp_path, monkeypatch, copies, strength):
    from derain_core.jobs import video_derainer

    monkeypatch.setattr(segments, "LONGEST", 12 * copies)
    (frames := tmp_path / "in").mkdir()
    rainy = rainy_clip(3 * np.sin(np.arange(36) / 3), height=64, width=96)[0]
    for number, pixels in enumerate(np.repeat(rainy, copies, 0)):
        Image.fromarray(pixels).save(frames / f"{number}.png")
    options = {"codec": "ffv1", "strength": strength, "device": "cpu"}
    whole = unbroken(frames, "whole.mkv", report="whole", **options)
    stopped(video_derainer("cpu", None), 30 * copies, frames, "out.mkv", report="report", **options)
    output = derain_video(frames, "out.mkv", report="report", resume=True, **options)
    errors = np.abs(shown(output).astype(int) - shown(whole)).reshape(36 * copies, -1)
    assert errors.mean(1).max() < 0.02  # frames fall into other batches, which round differently
    assert names(tmp_path / "report") == names(tmp_path / "whole")
    for name, tolerance in (("motion.csv", 0.005), ("rain_direction.csv", 0.5)):
        ours, theirs = (np.loadtxt(f"{folder}/{name}", delimiter=",", skiprows=1) for folder in ("report", "whole"))
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
    assert probe("report/removed_rain.mp4").times == probe("whole/removed_rain.mp4").times


@pytest.mark.parametrize("damage", [cut_short, lambda path: path.write_bytes(bytes(path.stat().st_size))])
@pytest.mark.parametrize("name", ["picture.mkv", "frames.json", "seal"])
def test_a_segment_that_a_power_cut_spoiled_is_done_again(tmp_path, source, inverter, name, damage):
    stopped(inverter, 17, source, "out.mkv")
    damage(store(tmp_path) / "000002" / name)
    assert np.array_equal(shown(derain_video(source, "out.mkv", resume=True)), ~shown(source))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"strength": 0.5}, "strength"),
        ({"keep": picture(64, 96)}, "keep mask"),
        ({"start": 0.1}, "trim"),
        ({"end": 0.3}, "trim, number of segments"),
        ({"crf": 20}, "crf"),
        ({"codec": "vp9"}, "codec"),
        ({"report": "report"}, "choice of a report"),
        ({"weights": "weights"}, "weights"),
    ],
)
def test_other_settings_are_refused_and_lose_nothing(tmp_path, source, inverter, change, name):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/video.safetensors").write_bytes(b"others")
    stopped(inverter, 12, source, "out.mkv")
    before = stamps(tmp_path)
    for resume in (True, False):
        with pytest.raises(DerainError, match=rf"the {name} changed since it was begun \(--overwrite starts again\)"):
            derain_video(source, "out.mkv", resume=resume, **change)
    assert stamps(tmp_path) == before


def test_input_and_weights_count_by_their_content(tmp_path, source, inverter):
    stopped(inverter, 12, source, "out.mkv")
    before, other = stamps(tmp_path), make_clip(tmp_path / "other.mkv", f"-vf hflip {LOSSLESS}")
    copies = shutil.copy(source, "copy.mkv"), shutil.copytree(shipped("checkpoints"), "weights")
    stopped(inverter, 0, copies[0], "out.mkv", weights=copies[1], resume=True)
    assert stamps(tmp_path) == before
    other.replace(source)
    with pytest.raises(DerainError, match="the input changed"):
        derain_video(source, "out.mkv", resume=True)
    assert np.array_equal(shown(derain_video(source, "out.mkv", overwrite=True)), ~shown(source))


@pytest.mark.parametrize(
    ("text", "cause"), [(json.dumps({"version": 2}), "format version 2"), ("[", "damaged"), ("[]", "damaged")]
)
def test_state_that_cannot_be_read_is_refused(tmp_path, source, inverter, text, cause):
    stopped(inverter, 12, source, "out.mkv")
    (store(tmp_path) / "job.json").write_text(text)
    with pytest.raises(DerainError, match=cause):
        derain_video(source, "out.mkv", resume=True)


def test_resuming_a_run_that_was_to_overwrite_does_not_take_the_old_result_for_its_own(tmp_path, source, inverter):
    (tmp_path / "out.mkv").write_text("old")
    stopped(inverter, 12, source, "out.mkv", overwrite=True)
    assert (tmp_path / "out.mkv").read_text() == "old"
    assert np.array_equal(shown(derain_video(source, "out.mkv", resume=True)), ~shown(source))


def test_resuming_replaces_no_file_that_has_come_since(tmp_path, source, inverter):
    stopped(inverter, 12, source, "out.mkv")
    (tmp_path / "out.mkv").write_text("another's")
    assert derain_video(source, "out.mkv", resume=True).read_text() == "another's"


def test_a_link_in_place_of_the_segments_is_not_followed(tmp_path, source, inverter):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.derain-segments").symlink_to(tmp_path)
    with pytest.raises(DerainError, match="is a link"):
        derain_video(source, "out", overwrite=True)
    assert names(tmp_path) == ["in.mkv", "out"]


def test_a_second_run_on_the_same_output_is_refused(source, inverter):
    stream = inverter.stream

    def meddling(frames, **controls):
        with pytest.raises(DerainError, match="is being written by another run"):
            derain_video(source, "out.mkv", overwrite=True)
        return stream(frames, **controls)

    inverter.stream = meddling
    assert np.array_equal(shown(derain_video(source, "out.mkv")), ~shown(source))


def test_a_folder_run_resumes_within_a_clip_and_takes_no_segment_for_one(tmp_path, source, inverter):
    (tmp_path / "clips").mkdir()
    ffmpeg("-i", source, "-c copy", tmp_path / "clips/a.mkv")
    stopped(inverter, 12, "clips", "clips/dry")
    assert names(derain_video("clips", "clips/dry", resume=True)) == ["a.mkv"]


@pytest.mark.parametrize("stem", ["-a b'%d[1]\n", "é" * 125])
def test_any_name_that_the_system_takes_will_do(tmp_path, source, inverter, stem):
    stopped(inverter, 12, source, tmp_path / f"{stem}.mkv")
    assert np.array_equal(shown(derain_video(source, tmp_path / f"{stem}.mkv", resume=True)), ~shown(source))


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGKILL"])
def test_the_command_goes_on_after_a_signal(tmp_path, source, inverter, name):
    stalls = f"""{STAND_IN}
{SIGNALS}
import itertools, time, derain_core.jobs.segments
derain_core.jobs.segments.LONGEST = 5
class net:
    def stream(frames, **_):
        yield from itertools.islice(conftest.Inverter().stream(frames), 12)
        print(flush=True)
        for _ in range(600):  # one long sleep would sit out a signal that came just before it
            time.sleep(0.1)"""
    process = start(stalls, "video", source, "-o", tmp_path / "out.mkv")
    process.stdout.readline()
    process.send_signal(number := getattr(signal, name))
    lines = process.communicate(timeout=30)[1].splitlines()
    assert lines[0].endswith(f"takes 4 segments, kept in {store(tmp_path)} for --resume")
    if name != "SIGKILL":
        assert process.returncode == 128 + number
        assert "10 of 20 frames are kept" in lines[1]
    assert np.array_equal(shown(derain_video(source, "out.mkv", resume=True)), ~shown(source))
    assert names(tmp_path) == ["in.mkv", "out.mkv"]
