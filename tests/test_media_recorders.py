"""Clips as camcorders, broadcasters and editors write them."""

import re
import subprocess
from fractions import Fraction

import av
import imageio_ffmpeg
import numpy as np
import pytest
from media_files import (
    BEEP,
    MOVING,
    beep_time,
    copy_clip,
    difference,
    ffmpeg,
    field_coded_h264,
    make_clip,
    probe,
    shown,
)
from photo_files import packet
from PIL import Image

from derain_core import DerainError
from derain_core.media.clip_reader import read_clip
from derain_core.media.preview import write_preview
from derain_core.media.timecode import advanced

PAL = "testsrc2=s=96x64:r=25:d=1.4"
WIDE = "testsrc2=s=256x128:r=25:d=0.12"  # DNxHR's least size
FADING = f"{MOVING},format=rgba,geq=r=r(X\\,Y):g=g(X\\,Y):b=b(X\\,Y):a=2*X,trim=end=0.3"
RECORDINGS = [
    "-f mpegts -c:v libx264 -c:a aac",
    "-f mpegts -mpegts_m2ts_mode 1 -c:v libx264 -c:a ac3",
    "-f vob -c:v mpeg2video -bf 2",
    "-f mpeg",
    "-f asf -c:v wmv2 -c:a wmav2",
    "-f flv -c:v libx264 -c:a aac",
    "-f mxf",
    "-f 3gp -c:v libx264 -c:a aac",
]


def description(path):
    """What FFmpeg says of a file's streams."""
    return subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-i", path], capture_output=True, text=True).stderr


@pytest.mark.parametrize("options", RECORDINGS)
def test_a_recording_is_read_whatever_its_name(tmp_path, options, caplog):
    source = make_clip(tmp_path / "in.mp4", options, PAL, BEEP)
    beep = beep_time(source) - probe(source).times[0]
    result = probe(output := copy_clip(source, ".mov"))
    assert read_clip(source).frame_count == 35
    assert result.times == pytest.approx(result.times[0] + np.arange(35) / 25, abs=0.001)
    assert result.times[0] < 0.1
    assert beep_time(output) - result.times[0] == pytest.approx(beep, abs=0.003)
    assert difference(shown(output), shown(source)) < 3
    assert caplog.messages == []

    part = copy_clip(source, ".mkv", start=result.times[0] + 0.59, end=result.times[0] + 1.19)
    assert difference(shown(part), shown(source).reshape(35, -1)[15:30].ravel()) < 3
    assert beep_time(part) == pytest.approx(beep - 0.6, abs=0.003)


@pytest.mark.parametrize("options", ["-f h264", "-f hevc -x265-params log-level=none", "-f mpeg2video -bf 2"])
def test_a_raw_stream_is_read_at_its_own_rate(tmp_path, options):
    source = make_clip(tmp_path / "in.mp4", options, "testsrc2=s=96x64:r=30:d=0.5")
    output = copy_clip(source, ".mov")
    assert probe(output).times == pytest.approx(np.arange(15) / 30, abs=0.001)
    assert difference(shown(output), shown(source)) < 3


def test_a_raw_stream_with_no_rate_takes_the_given_one(tmp_path):
    source = make_clip(tmp_path / "in.hevc", "-x265-params log-level=none:vui-timing-info=0")
    assert read_clip(source, fps=40).duration_s == pytest.approx(0.5)


@pytest.mark.parametrize("suffix", [".h264", ".m2ts", ".mkv"])
def test_two_coded_fields_are_one_frame(tmp_path, suffix):
    (source := tmp_path / "in.h264").write_bytes(field_coded_h264(10))
    if suffix != ".h264":
        ffmpeg("-i", source, "-c copy -bsf:v setts=ts=N*0.02/TB", source := source.with_suffix(suffix))
    clip, result = read_clip(source), probe(copy_clip(source, ".mp4"))
    assert (clip.frame_count, clip.coding.first_field) == (10, "tff")
    assert (clip.duration_s, result.duration) == pytest.approx((0.4, 0.4))
    assert result.times == pytest.approx(np.arange(10) / 25)
    assert result.frames[3].to_ndarray()[:2, 0].tolist() == pytest.approx([70, 170], abs=1)


def test_a_broadcast_that_starts_midway_begins_at_its_first_keyframe(tmp_path):
    source = make_clip(tmp_path / "in.ts", "-c:v libx264 -g 10")
    expected = shown(source).reshape(20, -1)[10:].ravel()
    source.write_bytes(source.read_bytes()[188 * 20 :])
    assert read_clip(source).frame_count == 10
    assert difference(shown(copy_clip(source, ".mp4")), expected) < 3


def test_joined_recordings_are_refused_with_the_way_out(tmp_path):
    source = make_clip(tmp_path / "in.ts", "-c:v libx264 -mpegts_flags initial_discontinuity")
    source.write_bytes(source.read_bytes() * 2)
    with pytest.raises(DerainError, match=r"clocks overlap; ffmpeg -i IN -c copy OUT\.mkv"):
        read_clip(source)
    ffmpeg("-i", source, "-c copy", joined := tmp_path / "joined.mkv")
    assert read_clip(joined).frame_count == 40


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
def test_a_trim_counts_from_the_start_of_the_clip(tmp_path, suffix):
    source = make_clip(tmp_path / f"in{suffix}", "-c:v libx264 -g 4 -c:a aac -output_ts_offset 3600", sound=BEEP)
    frames = shown(source).reshape(20, -1)
    for start, first, name in ((0.3, 3, ".mov"), (1.5, 15, ".mkv")):
        assert difference(shown(copy_clip(source, name, start)), frames[first:].ravel()) < 3
    assert beep_time(tmp_path / "out.mov") == pytest.approx(0.7, abs=0.003)
    write_preview(read_clip(source).trimmed(0.3, 0.9), preview := tmp_path / "preview.mp4")
    assert len(probe(preview).frames) == 6


@pytest.mark.parametrize("offset", [0, -5])
def test_avi_keeps_sound_that_outlasts_the_picture(tmp_path, offset):
    options = f"-c:a pcm_s16le -output_ts_offset {offset} -avoid_negative_ts disabled"
    output = copy_clip(make_clip(tmp_path / "in.mkv", options, "testsrc2=s=96x64:r=10:d=0.5", BEEP), ".avi")
    assert len(ffmpeg("-i", output, "-map a -f s16le -")) / 2 / 48000 == pytest.approx(2, abs=0.01)
    assert (len(probe(output).frames), beep_time(output)) == (5, pytest.approx(1, abs=0.003))


@pytest.mark.parametrize(
    ("options", "codec", "profile", "pixel_format"),
    [
        ("-c:v prores_ks -profile:v lt", "prores", "LT", "yuv422p10le"),
        ("-c:v prores_ks -profile:v 4444 -pix_fmt yuv444p10le", "prores", "4444", "yuv444p12le"),
        ("-c:v dnxhd -profile:v dnxhr_sq -pix_fmt yuv422p", "dnxhd", "DNXHR SQ", "yuv422p"),
        ("-c:v dnxhd -profile:v dnxhr_hqx -pix_fmt yuv422p10le", "dnxhd", "DNXHR HQX", "yuv422p10le"),
    ],
)
def test_an_editors_codec_comes_back(tmp_path, options, codec, profile, pixel_format):
    source = make_clip(tmp_path / "in.mov", options, WIDE)
    result = probe(output := copy_clip(source, ".mov"))
    assert (result.codec, result.profile, result.format) == (codec, profile, pixel_format)
    assert difference(shown(output), shown(source)) < 1


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p16le", "bgr0", "gray"])
def test_ffv1_comes_back_without_loss(tmp_path, pixel_format):
    source = make_clip(tmp_path / "in.mkv", f"-c:v ffv1 -pix_fmt {pixel_format}", WIDE)
    before, after = (ffmpeg("-i", path, "-f rawvideo -") for path in (source, copy_clip(source, ".mkv")))
    assert after == before


@pytest.mark.parametrize(
    ("codec", "suffix", "name"),
    [
        *(("hevc", ".mp4", "hevc"), ("vp9", ".mp4", "vp9"), ("av1", ".webm", "libdav1d")),
        *(("prores", ".mov", "prores"), ("dnxhr", ".mov", "dnxhd"), ("ffv1", ".mkv", "ffv1")),
    ],
)
def test_a_codec_can_be_chosen(tmp_path, codec, suffix, name):
    source = make_clip(tmp_path / "in.mkv", "-vf scale=out_color_matrix=bt709", WIDE)
    output = copy_clip(source, suffix, codec=codec)
    assert probe(output).codec == name
    assert difference(shown(output), shown(source)) < 3


@pytest.mark.parametrize(
    ("suffix", "wish", "cause"),
    [
        (".mp4", {"codec": "prores"}, "cannot hold prores; use one of .mov .mkv"),
        (".mov", {"codec": "dnxhr"}, "too small for dnxhr, which needs 256×120"),
        (".mov", {"codec": "prores", "crf": 20}, "takes no crf"),
        (".mp4", {"crf": 52}, "crf must be from 0 to 51 for h264"),
        (".mp4", {"codec": "divx"}, "codec must be one of"),
        (".gif", {"crf": 20}, "is a GIF, which takes no codec"),
        ("", {"codec": "h264"}, "is a folder of PNGs, which takes no codec"),
    ],
)
def test_an_impossible_codec_is_refused(tmp_path, suffix, wish, cause):
    with pytest.raises(DerainError, match=cause):
        copy_clip(make_clip(tmp_path / "in.mkv"), suffix, **wish)


@pytest.mark.parametrize(("order", "said"), [("tff", "top"), ("bff", "bottom")])
@pytest.mark.parametrize(
    ("name", "options", "suffix"),
    [("in.ts", "-c:v mpeg2video", ".mp4"), ("in.mov", "-c:v prores_ks", ".mov"), ("in.mkv", "-c:v ffv1", ".mkv")],
)
def test_the_field_order_is_kept(tmp_path, name, options, suffix, order, said, caplog):
    source = make_clip(tmp_path / name, f"-vf setfield={order} -flags +ildct+ilme {options}", WIDE)
    output = copy_clip(source, suffix)
    assert read_clip(source).coding.first_field == read_clip(output).coding.first_field == order
    assert re.search(f"{said} (coded )?first", description(output))
    assert difference(shown(output), shown(source)) < 3
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("name", "options", "suffix"),
    [
        ("in.mov", "-c:v prores_ks -pix_fmt yuva444p10le", ".mov"),
        ("in.mov", "-c:v qtrle", ".mkv"),
        ("in.mov", "-c:v png", ".mov"),
        ("in.webm", "-pix_fmt yuva420p", ".webm"),
    ],
)
def test_alpha_is_kept(tmp_path, name, options, suffix, caplog):
    output = copy_clip(make_clip(tmp_path / name, options, FADING), suffix)
    decoder = "-c:v libvpx-vp9" if suffix == ".webm" else ""
    alpha = np.frombuffer(ffmpeg(decoder, "-i", output, "-pix_fmt rgba -f rawvideo -"), np.uint8)[3::4]
    assert difference(alpha, np.tile(np.arange(0, 192, 2, np.uint8), 64 * 3)) < 1.5
    assert Image.open(copy_clip(output, "") / "000003.png").getpixel((50, 9))[3] == pytest.approx(100, abs=3)
    assert caplog.messages == []


@pytest.mark.parametrize("suffix", [".mov", ".mp4", ".mkv"])
@pytest.mark.parametrize(("start", "expected"), [(None, "01:02:03:04"), (1, "01:02:04:04")])
def test_the_timecode_follows_the_first_frame(tmp_path, suffix, start, expected, caplog):
    result = probe(copy_clip(make_clip(tmp_path / "in.mov", "-timecode 01:02:03:04", PAL), suffix, start))
    assert ((result.tags | result.picture_tags)["timecode"], caplog.messages) == (expected, [])


@pytest.mark.parametrize(
    ("timecode", "frames", "expected"),
    [("00:00:59;29", 1, "00:01:00;02"), ("00:09:59;29", 1, "00:10:00;00"), ("00:01:00;02", 107892, "01:01:00;02")],
)
def test_drop_frame_timecode_skips_its_labels(timecode, frames, expected):
    assert advanced(timecode, frames, Fraction(30000, 1001)) == expected


def with_xmp(path, xmp):
    box = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp
    path.write_bytes(path.read_bytes() + (len(box) + 4).to_bytes(4) + box)
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mov"])
def test_xmp_is_kept(tmp_path, suffix):
    xmp = packet('xmp:Label="Zoë"')
    output = copy_clip(with_xmp(make_clip(tmp_path / "in.mp4"), xmp), suffix)
    with av.open(output, container_options={"export_xmp": "1"}) as container:
        assert container.metadata["xmp"].encode() == xmp
    assert output.read_bytes().count(xmp) == 1


@pytest.mark.parametrize(("source", "suffix"), [(".mkv", ".mp4"), (".mp4", ".mkv"), (".mp4", ".mov")])
def test_further_pictures_and_all_titles_are_kept(tmp_path, source, suffix, caplog):
    titles = "-metadata:s:0 title=Front -metadata:s:1 title=Arrière -metadata:s:2 title=Cabin"
    inputs = f"-f lavfi -i {MOVING} -f lavfi -i {MOVING},hflip -f lavfi -i {BEEP}"
    ffmpeg(inputs, f"-map 0 -map 1 -map 2 -c:a aac {titles}", source := tmp_path / f"in{source}")
    output = copy_clip(source, suffix)
    assert probe(output).streams == [("video", "Front"), ("video", "Arrière"), ("audio", "Cabin")]
    before, after = (ffmpeg("-i", path, "-map 0:1 -fps_mode passthrough -f rawvideo -") for path in (source, output))
    assert (after == before, caplog.messages) == (True, [])


def with_telemetry(path):
    """A subtitle track, renamed to GoPro's kind of data."""
    (cues := path.with_suffix(".srt")).write_text("1\n00:00:00,000 --> 00:00:02,000\nGPS5\n")
    ffmpeg(f"-f lavfi -i {MOVING} -i", cues, "-c:s mov_text", path)
    path.write_bytes(path.read_bytes().replace(b"tx3g", b"gpmd").replace(b"sbtl", b"meta"))
    return path


def with_cover(path):
    ffmpeg(f"-f lavfi -i {MOVING} -f lavfi -i color=r=1:d=1 -map 0 -map 1 -c:v:1 png -disposition:1 attached_pic", path)
    return path


@pytest.mark.parametrize(("make", "mark"), [(with_telemetry, r"Data: bin_data \(gpmd"), (with_cover, "attached pic")])
def test_telemetry_and_cover_art_are_kept(tmp_path, make, mark, caplog):
    source = make(tmp_path / "in.mp4")
    output = copy_clip(source, ".mp4")
    before, after = (ffmpeg("-i", path, "-map 0:1 -c copy -f data -") for path in (source, output))
    assert after == before != b""
    assert re.search(mark, description(output))
    assert caplog.messages == []


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".webm"])
def test_the_stereo_flag_is_kept(tmp_path, suffix):
    source = make_clip(tmp_path / "in.mkv", "-metadata:s:0 stereo_mode=top_bottom")
    assert probe(copy_clip(source, suffix)).side_data["STEREO3D"][:8] == probe(source).side_data["STEREO3D"][:8]


@pytest.mark.parametrize(
    ("make", "suffix", "lost"),
    [
        (lambda path: make_clip(path, sound=BEEP), ".gif", "sound"),
        (lambda path: make_clip(path, "-timecode 01:00:00:00", PAL, BEEP), "", "sound, timecode"),
        (lambda path: make_clip(path, "-vf setfield=tff -flags +ildct"), ".webm", "interlacing flag"),
        (lambda path: make_clip(path, "-f mov -c:v png", FADING), ".mp4", "transparency"),
        (lambda path: make_clip(path, "-x264-params frame-packing=3"), ".gif", "stereo flag"),
        (lambda path: with_xmp(make_clip(path), packet()), ".mkv", "XMP"),
        (
            lambda path: make_clip(path, "-vf scale=out_color_matrix=bt709 -c:v ffv1 -f matroska"),
            ".avi",
            "colour matrix",
        ),
        (lambda path: make_clip(path, "-vf scale=96:66,setfield=tff -c:v ffv1"), ".mp4", "interlacing flag"),
        (with_telemetry, ".mkv", "data tracks"),
        (with_cover, ".webm", "cover art"),
    ],
)
def test_a_loss_is_said_in_one_line(tmp_path, make, suffix, lost, caplog):
    output = copy_clip(make(tmp_path / "in.mp4"), suffix)
    assert caplog.messages == [f"{output}: is written without the source's {lost}"]


def test_chapters_are_no_data_track(tmp_path, caplog):
    (tmp_path / "tags").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=2\ntitle=Storm\n")
    ffmpeg(f"-f lavfi -i {MOVING} -i", tmp_path / "tags", source := tmp_path / "in.mp4")
    assert probe(copy_clip(source, ".mp4")).streams == probe(source).streams
    assert (probe(copy_clip(source, ".mkv")).chapters, caplog.messages) == (["Storm"], [])
