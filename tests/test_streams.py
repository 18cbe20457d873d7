"""Standard input and output, other file objects, and `derain_frames`."""

import io
import os
import signal
import subprocess
import threading
import weakref
from contextlib import contextmanager, suppress
from itertools import count, islice

import av
import numpy as np
import pillow_heif
import pytest
from commands import INVERTING, SIGNALS, posix_only, start, until
from media_files import BEEP, MOVING, beep_time, difference, ffmpeg, make_clip, names, picture, probe, shown
from PIL import Image
from scenery import psnr, rainy_clip

from derain_core import DerainError, derain_frames, derain_photo, derain_video
from derain_core.cli import main

GREY = f"{MOVING},hue=s=0"
H264 = "-c:v libx264 -g 5"
BYTES = {"stdin": subprocess.PIPE, "text": False}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Pipe:
    """Cannot seek, and gives its data in small pieces."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(1000)


def streamed(source, tmp_path, **options):
    """`source` is a path, or the bytes of a live stream."""
    with (output := tmp_path / "out.bin").open("wb") as file:
        assert derain_video(Pipe(source) if isinstance(source, bytes) else source, file, **options) is file
    return output


def beep_after_first_frame(path):
    return beep_time(path) - probe(path).times[0]


@pytest.mark.parametrize(
    ("name", "options", "codec", "sound"),
    [
        ("in.ts", f"{H264} -c:a aac", None, "aac"),
        ("in.ts", "-c:a mp2 -q 2", "hevc", "mp2"),
        ("in.ts", f"{H264} -c:a aac", "ffv1", "aac"),
        ("in.mkv", f"{H264} -c:a libopus", "vp9", "opus"),
        ("in.mkv", f"{H264} -c:a flac", None, "aac"),
        ("in.nut", "-c:v rawvideo -c:a pcm_s16le", None, "aac"),
        ("in.flv", f"{H264} -c:a aac", None, "aac"),
        ("in.mp4", f"{H264} -movflags frag_keyframe+empty_moov", None, "aac"),
    ],
)
@pytest.mark.parametrize("is_live", [True, False])
def test_a_stream_keeps_every_frame_and_its_sound_in_step(tmp_path, inverter, name, options, codec, sound, is_live):
    source = make_clip(tmp_path / name, options, GREY, BEEP)
    output = streamed(source.read_bytes() if is_live else source, tmp_path, codec=codec)
    facts = probe(output) if codec in (None, "hevc") else probe(remuxed(output))
    assert (facts.codec, [name for name, _ in facts.tracks]) == (codec or "h264", [sound])
    assert np.diff(facts.times) == pytest.approx(np.diff(probe(source).times), abs=0.002)
    assert difference(shown(output), ~shown(source)) < 2
    assert beep_time(output) - facts.times[0] == pytest.approx(beep_after_first_frame(source), abs=0.03)


def remuxed(path):
    """A live Matroska states no length."""
    ffmpeg("-copyts -i", path, "-c copy", copy := path.with_suffix(".mkv"))
    return copy


@pytest.mark.parametrize("is_live", [True, False])
def test_a_stream_is_trimmed_with_its_sound(tmp_path, inverter, is_live):
    source = make_clip(tmp_path / "in.ts", H264, sound=BEEP)
    output = streamed(source.read_bytes() if is_live else source, tmp_path, start=0.45, end=1.45)
    assert len(probe(output).frames) == 10
    assert beep_after_first_frame(output) == pytest.approx(0.5, abs=0.03)
    assert probe(output).duration < 1.15


def test_frames_and_raw_streams_play_at_the_given_rate(tmp_path, inverter):
    (frames := tmp_path / "frames").mkdir()
    for number in range(3):
        Image.fromarray(picture()).save(frames / f"{number}.png")
    assert np.diff(probe(streamed(frames, tmp_path, fps=5)).times) == pytest.approx([0.2, 0.2])
    for name in ("in.h264", "in.y4m"):
        raw = make_clip(tmp_path / name).read_bytes()
        assert np.diff(probe(streamed(raw, tmp_path, fps=10)).times) == pytest.approx([0.1] * 19)


def test_a_stream_goes_on_when_its_clock_restarts(tmp_path, inverter):
    once = make_clip(tmp_path / "in.ts", H264, sound=BEEP)
    output = streamed(once.read_bytes() * 2, tmp_path)
    times = probe(output).times
    assert np.diff(times) == pytest.approx([0.1] * 39, abs=0.06)
    with av.open(output) as container:
        loud = [frame.time for frame in container.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.3]
    assert next(time for time in loud if time > times[20]) - times[20] == pytest.approx(1, abs=0.05)


def test_a_stream_may_be_joined_midway_and_lose_packets(tmp_path, inverter, caplog):
    data = make_clip(tmp_path / "in.ts", H264, "testsrc2=s=192x128:r=10:d=4", BEEP).read_bytes()
    third = len(data) // 188 // 3 * 188
    assert 18 <= len(probe(streamed(data[third + 50 : 2 * third] + data[2 * third + 376 :], tmp_path)).frames) <= 30
    caplog.clear()
    holed = b"".join(data[at : at + 188] for at in range(0, len(data), 188) if at < third or at // 188 % 9)
    assert len(probe(streamed(holed, tmp_path)).frames) > 25
    assert caplog.messages == ["the file object: has damaged frames, which are patched up or left out"]


def test_what_a_stream_lacks_is_named(tmp_path, inverter, caplog):
    (tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    streamed(make_clip(tmp_path / "in.mkv", "-i a.srt"), tmp_path)
    assert caplog.messages == ["out.bin: is written without the source's subtitles"]


def test_a_pipe_into_a_file_is_as_good_as_a_file(tmp_path, inverter):
    source = make_clip(tmp_path / "in.mp4", sound=BEEP)  # with its index at the end
    direct, piped = derain_video(source, "direct.mp4"), derain_video(Pipe(source.read_bytes()), "piped.mp4")
    assert piped.read_bytes() == direct.read_bytes()
    assert names(tmp_path) == ["direct.mp4", "in.mp4", "piped.mp4"]


def test_bad_streams_get_one_line_and_write_nothing(tmp_path, inverter):
    mp4 = make_clip(tmp_path / "in.mp4", "-crf 1", "testsrc2=s=320x240:r=25:d=2").read_bytes()
    playlist = b"ffconcat version 1.0\nfile in.mp4\n"
    for data, cause in {b"": "is empty", b"hello": "is not an", playlist: "is not an", mp4: "is an MP4 with"}.items():
        with pytest.raises(DerainError, match=f"^the file object: {cause}"):
            derain_video(Pipe(data), output := io.BytesIO())
        assert not output.getvalue()
    with pytest.raises(DerainError, match=r"^the file object: is not an MP4"):
        derain_video(Pipe(playlist), "out.mp4")
    for options, cause in (({"report": "r"}, "may never end"), ({"resume": True}, "resume"), ({"ray": "local"}, "ray")):
        with pytest.raises(DerainError, match=cause):
            derain_video(Pipe(mp4), io.BytesIO(), **options)
    assert names(tmp_path) == ["in.mp4"]


@pytest.mark.parametrize(("derain", "name"), [(derain_photo, "in.png"), (derain_video, "in.mp4")])
def test_a_file_object_does_not_hide_that_the_input_is_the_output(tmp_path, inverter, derain, name):
    before = make_clip(path := tmp_path / name, "-frames:v 1").read_bytes()
    with path.open("rb") as reading, path.open("ab") as appending:
        for source, output in ((reading, path), (path, appending), (reading, appending)):
            with pytest.raises(DerainError, match="is the input"):
                derain(source, output, overwrite=True)
    assert path.read_bytes() == before


def test_photos_come_and_go_as_file_objects(tmp_path, inverter):
    Image.fromarray(picture(channels=1, dtype=np.uint16)).save(deep := io.BytesIO(), "PNG")
    deep.seek(0)
    assert np.array_equal(Image.open(derain_photo(deep)), ~picture(channels=1, dtype=np.uint16))
    assert not deep.closed
    pillow_heif.from_pillow(Image.fromarray(picture())).save(heic := io.BytesIO(), quality=95)
    with (tmp_path / "out.JPG").open("wb") as file:
        derain_photo(Pipe(heic.getvalue()), file)
    assert Image.open("out.JPG").format == "JPEG"
    assert difference(np.array(Image.open("out.JPG")), ~picture()) < 2
    with pytest.raises(DerainError, match=r"^the file object: is not a readable"):
        derain_photo(io.BytesIO(b"hello"))
    with pytest.raises(DerainError, match="binary mode"):
        derain_photo(io.StringIO("hello"))


def test_an_endless_photo_is_refused(monkeypatch):
    monkeypatch.setattr("derain_core.api.arguments.MAX_PHOTO_BYTES", 5000)
    with pytest.raises(DerainError, match="is over the limit"):
        derain_photo(Pipe(bytes(9000)))


def test_a_dash_is_a_pipe_and_dot_slash_dash_a_file(tmp_path, inverter, capsys):
    Image.fromarray(picture()).save("-", "PNG")
    result, log = start(INVERTING, "photo", "-", "-o", "-", cwd=tmp_path, **BYTES).communicate(
        (tmp_path / "-").read_bytes()
    )
    assert (np.array_equal(Image.open(io.BytesIO(result)), ~picture()), log) == (True, b"")
    assert main(["photo", "./-", "-o", "out.png"]) == 0
    assert main(["photo", "./-", "-o", "other.png", "--rain-layer", "-"]) == 1
    assert names(tmp_path) == ["-", "out.png"]


@posix_only
def test_a_terminal_gets_no_stream(tmp_path):
    outer, terminal = os.openpty()
    process = start("", "video", make_clip(tmp_path / "in.mp4"), "-o", "-", stdout=terminal)
    assert process.communicate()[1] == "derain: standard output: is a terminal; connect it to a pipe or a file\n"
    os.close(outer), os.close(terminal)


@contextmanager
def camera(tmp_path, repeats):
    """`derain video - -o -` on a feed that stays open."""
    data = make_clip(tmp_path / "in.ts", H264, sound=BEEP).read_bytes()
    process = start(f"{INVERTING}\n{SIGNALS}", "video", "-", "-o", "-", bufsize=0, **BYTES)

    def feed():
        with suppress(OSError, ValueError):
            for _ in repeats:
                process.stdin.write(data)

    threading.Thread(target=feed, daemon=True).start()
    with process:
        try:
            yield process
        finally:
            process.kill()


@posix_only
def test_frames_come_out_while_the_input_is_open_and_a_signal_ends_the_wait(tmp_path):
    with camera(tmp_path, range(4)) as process:
        received = b""
        while received.count(b"\0\0\1\xe0") < 70:  # of 80: each starts a frame
            received += (chunk := process.stdout.read(1 << 16))
            assert chunk
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"derain: interrupted\n")


@posix_only
def test_a_closed_player_ends_an_endless_stream_quietly(tmp_path):
    with camera(tmp_path, count()) as process:
        assert process.stdout.read(1) == b"G"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_a_paused_player_holds_up_the_input(tmp_path, inverter, monkeypatch):
    monkeypatch.setattr("derain_core.media.stream_writer.Outlet.drain.__defaults__", (20_000,))
    data, reads, woken = make_clip(tmp_path / "in.ts", H264, sound=BEEP).read_bytes(), [], threading.Event()

    class Endless:
        def read(self, size):
            reads.append(None)
            return data

    class Paused:
        def write(self, data):
            until(lambda: reads.copy() == (threading.Event().wait(0.5) or reads))
            woken.set()
            raise BrokenPipeError

    with pytest.raises(DerainError, match="was closed by its reader"):
        derain_video(Endless(), Paused())
    assert woken.is_set()
    assert len(reads) < 20


def test_frames_are_derained_as_they_come_from_a_reused_buffer():
    (rainy, clean), read = rainy_clip(np.zeros(16), height=64, width=96)[:2], []

    def capture():
        buffer = np.empty_like(rainy[0])
        for frame in rainy:
            buffer[:] = frame
            read.append(None)
            yield buffer

    results = derain_frames(capture(), device="cpu")
    assert not read
    first = next(results)
    assert len(read) <= 10
    assert psnr(np.array([first, *results]), np.array(clean)) > psnr(np.array(rainy), np.array(clean)) + 3


def test_an_endless_run_of_frames_holds_only_a_few(inverter):
    results = [weakref.ref(frame) for frame in islice(derain_frames(Image.fromarray(picture()) for _ in count()), 50)]
    assert sum(result() is not None for result in results) < 5


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ("yard.mp4", "an iterable of pictures, not str"),
        ([None], "frame 0 must be a NumPy array or a Pillow image, not NoneType"),
        (picture(), "frame 0 must be H×W×3 uint8 or uint16, not 56×3 uint8"),
        ([picture() / 255], "not 40×56×3 float64"),
        ([picture(), picture(8, 8)], "frame 1 is 8×8×3 uint8, but the first was 40×56×3 uint8"),
    ],
)
def test_what_is_no_run_of_frames_is_refused(inverter, frames, cause):
    with pytest.raises(DerainError, match=cause):
        list(derain_frames(frames))
