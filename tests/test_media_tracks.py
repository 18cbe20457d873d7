"""What a clip carries beside its picture: sound, subtitles, chapters and tags."""

import pytest
from media_files import BEEP, MOVING, beep_time, copy_clip, ffmpeg, make_clip, probe
from PIL import Image, ImageCms

from derain_core.media.metadata import colour


def beep_after_first_frame(path):
    return beep_time(path) - probe(path).times[0]


@pytest.mark.parametrize(
    ("source", "codec", "suffix", "expected"),
    [
        (".mp4", "aac", ".mp4", "aac"),
        (".mp4", "aac", ".mkv", "aac"),
        (".mp4", "aac", ".webm", "opus"),
        (".mp4", "aac", ".avi", "pcm_s16le"),
        (".mkv", "aac", ".mp4", "aac"),
        (".mkv", "libvorbis", ".mov", "aac"),
        (".mov", "pcm_s16le", ".mov", "pcm_s16le"),
        (".mov", "pcm_s16le", ".mp4", "aac"),
        (".webm", "libopus", ".webm", "opus"),
        (".webm", "libopus", ".mp4", "opus"),
        (".avi", "libmp3lame", ".avi", "mp3"),
        (".avi", "libmp3lame", ".mp4", "mp3"),
    ],
)
def test_sound_stays_in_sync(tmp_path, source, codec, suffix, expected):
    source = make_clip(tmp_path / f"in{source}", f"-c:a {codec}", sound=BEEP)
    output = copy_clip(source, suffix)
    assert [codec for codec, _ in probe(output).tracks] == [expected]
    assert probe(output).times == pytest.approx(probe(source).times, abs=0.001)
    assert beep_time(output) == pytest.approx(beep_time(source), abs=0.003)


def test_sound_that_fits_is_not_encoded_again(tmp_path):
    source = make_clip(tmp_path / "in.mp4", sound=BEEP)
    before, after = (ffmpeg("-i", path, "-map a -c copy -f data -") for path in (source, copy_clip(source, ".mp4")))
    assert after == before


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".avi"])
@pytest.mark.parametrize(("picture_start", "sound_start"), [(0.5, 0), (0, 0.5), (3, 3)])
def test_streams_that_start_late_stay_in_sync(tmp_path, picture_start, sound_start, suffix):
    inputs = f"-itsoffset {picture_start} -f lavfi -i {MOVING} -itsoffset {sound_start} -f lavfi -i {BEEP}"
    ffmpeg(inputs, "-fps_mode passthrough -c:a aac", source := tmp_path / "in.mkv")
    expected = 1 + sound_start - picture_start
    assert beep_after_first_frame(copy_clip(source, suffix)) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".avi"])
def test_a_trim_cuts_the_sound_to_match(tmp_path, suffix):
    output = copy_clip(make_clip(tmp_path / "in.mp4", sound=BEEP), suffix, start=0.65, end=1.5)
    assert probe(output).times == pytest.approx([frame / 10 for frame in range(8)])
    assert probe(output).duration == pytest.approx(0.8, abs=0.03)
    assert beep_time(output) == pytest.approx(0.3, abs=0.003)


def test_surround_sound_fits_into_webm(tmp_path):
    source = make_clip(tmp_path / "in.mkv", "-c:a ac3 -ac 6", sound=BEEP)
    assert [codec for codec, _ in probe(copy_clip(source, ".webm")).tracks] == ["opus"]


@pytest.fixture
def film(tmp_path):
    cues = "1\n00:00:00,100 --> 00:00:00,300\nDrip\n\n2\n00:00:01,000 --> 00:00:01,400\nDrop\n"
    (tmp_path / "cues.srt").write_text(cues)
    (tmp_path / "tags").write_text(";FFMETADATA1\ntitle=Été\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=2\ntitle=Storm\n")
    ffmpeg(
        *(f"-f lavfi -i {MOVING} -f lavfi -i {BEEP} -i", tmp_path / "cues.srt", "-i", tmp_path / "tags"),
        "-map 0 -map 1 -map 1 -map 2 -map_metadata 3 -c:a aac -c:s srt",
        "-metadata:s:1 language=eng -metadata:s:2 language=fin -metadata:s:3 language=swe",
        tmp_path / "film.mkv",
    )
    return tmp_path / "film.mkv"


@pytest.mark.parametrize(
    ("suffix", "sound", "text"), [(".mkv", "aac", "subrip"), (".mp4", "aac", "mov_text"), (".webm", "opus", "webvtt")]
)
def test_tracks_chapters_and_tags_are_kept(film, suffix, sound, text):
    output = copy_clip(film, suffix)
    assert probe(output).tracks == [(sound, "eng"), (sound, "fin"), (text, "swe")]
    assert (probe(output).tags["title"], probe(output).chapters) == ("Été", ["Storm"])
    assert b"00:00:01,000 --> 00:00:01,400\nDrop" in ffmpeg("-copyts -i", output, "-f srt -")


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(0.8, None, b"1\n00:00:00,200 --> 00:00:00,600\nDrop"), (0.2, 0.8, b"1\n00:00:00,000 --> 00:00:00,100\nDrip")],
)
def test_a_trim_moves_the_subtitles(film, suffix, start, end, expected):
    cues = ffmpeg("-copyts -i", copy_clip(film, suffix, start, end), "-f srt -")
    assert cues.strip() == expected


@pytest.mark.parametrize("suffix", [".mov", ".mkv"])
def test_a_phones_tags_are_kept(tmp_path, suffix):
    tags = {"com.apple.quicktime.model": "iPhone", "creation_time": "2020-01-02T03:04:05.000000Z"}
    options = " ".join(f"-metadata {key}={value}" for key, value in tags.items())
    source = make_clip(tmp_path / "in.mov", f"{options} -movflags use_metadata_tags")
    kept = probe(copy_clip(source, suffix)).tags
    # A MOV has the date in its header and among its keys, and FFmpeg lists both.
    assert {key: set(kept[key].split(";")) for key in tags} == {key: {value} for key, value in tags.items()}
    assert kept.get("major_brand") == {".mov": "qt  ", ".mkv": None}[suffix]


def test_a_title_that_is_not_utf_8_does_not_stop_a_clip(tmp_path):
    source = make_clip(tmp_path / "in.mkv", "-metadata title=cafe")
    source.write_bytes(source.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert "café".encode("latin-1") in copy_clip(source, ".mkv").read_bytes()


def test_a_subtitles_font_is_kept(film, tmp_path, caplog):
    (font := tmp_path / "font.ttf").write_bytes(b"glyphs of a font")
    ffmpeg("-i", film, "-map 0 -c copy -attach", font, "-metadata:s:t mimetype=font/ttf", source := tmp_path / "in.mkv")
    assert font.read_bytes() in copy_clip(source, ".mkv", start=0.5).read_bytes()
    assert caplog.messages == []


@pytest.mark.parametrize(("suffix", "is_lost"), [(".avi", True), (".gif", True), (".mp4", False), (".webm", False)])
def test_lost_chapters_are_named(film, suffix, is_lost, caplog):
    assert probe(copy_clip(film, suffix)).chapters == ([] if is_lost else ["Storm"])
    assert ("chapters" in caplog.text) == is_lost


@pytest.mark.parametrize("is_srgb", [True, False])
def test_a_colour_profile_that_a_video_cannot_hold_is_named(tmp_path, is_srgb, caplog):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    p3 = colour.icc_profile((colour.PRIMARIES[12], 2.2))
    (folder := tmp_path / "frames").mkdir()
    Image.new("RGB", (64, 48), "teal").save(folder / "1.png", icc_profile=srgb if is_srgb else p3)
    copy_clip(folder, ".mp4")
    assert ("colour profile" in caplog.text) != is_srgb
