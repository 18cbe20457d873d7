"""Bad clips, and outputs that must appear whole or not at all."""

import socket
import threading

import numpy as np
import pytest
from media_files import BEEP, MOVING, beep_time, copy_clip, cut_short, ffmpeg, make_clip, names, picture, probe
from PIL import Image

from derain_core import DerainError
from derain_core.media.atomic import atomic_output
from derain_core.media.clip_reader import read_clip
from derain_core.media.folders import png_names
from derain_core.media.overlap import QUEUE_LENGTH, read_ahead, write_behind


@pytest.mark.parametrize(
    ("suffix", "options", "share"),
    [(".mp4", "", 0.5), (".mp4", "", 0.9), (".mp4", "-movflags faststart", 0.1), (".mkv", "", 0.1), (".avi", "", 0.1)],
)
def test_a_cut_clip_that_cannot_play_is_refused_before_any_work(tmp_path, suffix, options, share, capfd):
    source = cut_short(make_clip(tmp_path / f"cut{suffix}", options), share)
    with pytest.raises(DerainError, match=rf"cut\{suffix}: .*cut short"):
        read_clip(source)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("share", [0.501, 0.901])
@pytest.mark.parametrize(
    ("suffix", "options", "states_length"),
    [(suffix, "", True) for suffix in (".mkv", ".webm", ".avi", ".flv")]
    + [(".mp4", "-movflags faststart", True), (".mp4", "-movflags frag_keyframe+empty_moov", True)]
    + [(".webm", "-live 1", False), (".gif", "", False), (".ts", "-c:v libx264", False)],
)
def test_a_cut_clip_gives_what_plays_and_says_what_is_missing(
    tmp_path, suffix, options, states_length, share, caplog, capfd
):
    source = make_clip(tmp_path / f"cut{suffix}", options)
    whole = {frame.time_s: frame.pixels for frame in read_clip(source).frames()}
    assert caplog.messages == []
    clip = read_clip(cut_short(source, share))
    frames = list(clip.frames())
    assert 20 * share - 7 <= len(frames) == clip.frame_count < 20
    assert all(np.array_equal(frame.pixels, whole[frame.time_s]) for frame in frames)
    missing = f"{2 - clip.duration_s:.2f} s or more are missing" if states_length else "its full length is not known"
    assert caplog.messages == [f"{source}: is cut short: {clip.duration_s:.2f} s play, and {missing}"]
    assert capfd.readouterr().err == ""


def test_a_transport_stream_cut_between_packets_leaves_out_its_half_frame(tmp_path, caplog):
    source = make_clip(tmp_path / "in.ts", "-c:v libx264 -g 1")
    source.write_bytes(source.read_bytes()[: -188 * 3])
    assert len(probe(copy_clip(source, ".mp4")).frames) == 19
    assert caplog.messages == [f"{source}: is cut short: its frame at 1.90 s is incomplete, and is left out"]


@pytest.mark.parametrize("name", ["in.wmv", "in.mxf", "zeros.ts", "zeros.mkv"])
def test_other_cuts_are_noticed_too(tmp_path, name, caplog):
    source = make_clip(tmp_path / name, video="testsrc2=s=96x64:r=25:d=2")
    data = source.read_bytes()
    kept = data[: int(len(data) * 0.9)]
    source.write_bytes(kept.ljust(len(data), b"\0") if name.startswith("zeros") else kept)
    assert 40 <= len(list(read_clip(source).frames())) < 50
    assert caplog.messages[0].startswith(f"{source}: is cut short: 1.")


@pytest.mark.parametrize("name", ["in.mkv", "in.avi", "in.mp4", "in.ts"])
def test_a_recording_that_lost_power_keeps_its_sound(tmp_path, name):
    fragments = "-movflags frag_keyframe+empty_moov -g 5" if name == "in.mp4" else ""
    source = make_clip(tmp_path / name, fragments, sound=BEEP)
    expected = beep_time(source) - probe(source).times[0]
    output = copy_clip(cut_short(source, 0.9), ".mp4")
    assert beep_time(output) - probe(output).times[0] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_hole_in_the_middle_gives_no_result(tmp_path, suffix):
    source = make_clip(tmp_path / f"in{suffix}", "-c:v libx264")
    data = bytearray(source.read_bytes())
    data[-len(data) // 3 : -len(data) // 5] = bytes(-len(data) // 5 - -len(data) // 3)
    source.write_bytes(data)
    with pytest.raises(DerainError, match="is damaged"):
        copy_clip(source, ".mov")
    assert names(tmp_path) == [source.name]


def song_with_cover(path):
    ffmpeg(f"-f lavfi -i {BEEP} -f lavfi -i color=r=1:d=1 -c:v png -disposition:v attached_pic", path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("hello"), "is not an MP4"),
        (lambda path: Image.fromarray(picture()).save(path, "PNG"), "is not an MP4"),
        (lambda path: Image.fromarray(picture()).save(path, "AVIF"), "is a photo"),
        (lambda path: ffmpeg(f"-f lavfi -i {BEEP}", path), "has sound but no picture"),
        (song_with_cover, "has sound but no picture"),
        (lambda path: make_clip(path, "-c:v mjpeg", "color=s=6200x6000:r=1:d=1"), "over the limit of 36 megapixels"),
        (lambda path: path.mkdir(), "holds no frames"),
    ],
)
def test_what_is_no_clip_is_refused_by_name(tmp_path, make, cause):
    make(tmp_path / "bad.mp4")
    with pytest.raises(DerainError, match=f"bad.mp4: .*{cause}"):
        read_clip(tmp_path / "bad.mp4")


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_opens_no_file_and_no_address(tmp_path, name):
    ffmpeg(f"-f lavfi -i {MOVING}", tmp_path / "private.ts")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for text in ("ffconcat version 1.0\nfile private.ts\n", hls.format("private.ts"), hls.format(address)):
            (tmp_path / name).write_text(text)
            with pytest.raises(DerainError, match="is not an MP4"):
                read_clip(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_frame_of_another_size_is_named(tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "1.png")
    Image.new("RGB", (16, 8)).save(tmp_path / "2.png")
    with pytest.raises(DerainError, match=r"2\.png: is 16×8, but the first frame is 16×16"):
        read_clip(tmp_path)


def test_an_empty_trim_is_refused(tmp_path):
    with pytest.raises(DerainError, match="has no frames from 5 s"):
        read_clip(make_clip(tmp_path / "in.mp4")).trimmed(5)


def test_a_failed_write_keeps_the_old_result(tmp_path):
    (path := tmp_path / "out.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (names(tmp_path), path.read_text()) == (["out.txt"], "old")


def test_a_draft_inherits_the_rights_of_an_ordinary_folder(tmp_path):
    """On Windows, a result keeps the rights of the folder that it was drafted in."""
    (ordinary := tmp_path / "ordinary").mkdir()
    with atomic_output(tmp_path / "out.txt") as draft:
        draft.touch()
        assert draft.parent.stat().st_mode == ordinary.stat().st_mode


def test_a_result_that_appeared_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(DerainError, match="already exists"), atomic_output(path := tmp_path / "out.txt") as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_overwriting_a_folder_spares_its_other_files(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "diary").write_text("precious")
    with atomic_output(tmp_path, overwrite=True, folder=True) as draft:
        (draft / "a").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "diary": "precious"}


def test_a_folder_of_results_never_replaces_the_input(tmp_path):
    (source := tmp_path / "rain.mp4").write_text("input")
    with pytest.raises(DerainError, match="is the input"), atomic_output(tmp_path, True, source, folder=True) as draft:
        (draft / "rain.mp4").write_text("result")
    assert source.read_text() == "input"


def test_shared_stems_get_distinct_names(tmp_path):
    files = [tmp_path / name for name in ("a.jpg", "A.png", "a.jpg.png", "b.jpg")]
    assert png_names(files) == ["a.jpg_.png", "A.png.png", "a.jpg.png", "b.png"]


def test_reading_stays_a_few_items_ahead_and_stops_when_closed():
    made = []
    items = read_ahead(made.append(number) or number for number in range(1000))
    assert [next(items), next(items)] == [0, 1]
    items.close()
    assert len(made) <= 2 + QUEUE_LENGTH
    assert not any(thread.name.startswith("derain") for thread in threading.enumerate())


def test_an_error_of_the_last_write_is_raised():
    with pytest.raises(ZeroDivisionError), write_behind(lambda number: 1 / number) as write:
        write(1)
        write(0)
