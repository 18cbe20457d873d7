"""The picture of a clip: its frames, timing, geometry and colour."""

from fractions import Fraction

import numpy as np
import pytest
from media_files import BARS, MOVING, copy_clip, difference, ffmpeg, make_clip, names, picture, probe, shown
from PIL import Image, ImageSequence

from derain_core.media.clip_reader import read_clip
from derain_core.media.preview import write_preview

SUFFIXES = [".mp4", ".mov", ".mkv", ".webm", ".avi", ".gif"]
UNEVEN = r"-vf settb=1/1000,setpts=N*40+gte(N\,5)*130+gte(N\,12)*370 -fps_mode passthrough -enc_time_base 1/1000"
HDR = "-vf format=yuv420p10le,setparams=colorspace=bt2020nc:color_primaries=bt2020:range=tv:color_trc={} -c:v libx265"
HDR10 = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frames_and_times_survive_every_container(tmp_path, suffix):
    source = make_clip(tmp_path / f'-l\'été: "50%d"{suffix.upper()}')
    clip = read_clip(source)
    assert (clip.width, clip.height, clip.rate, clip.frame_count, clip.duration_s) == (96, 64, 10, 20, 2)
    output = copy_clip(source, suffix)
    assert probe(output).times == pytest.approx(np.arange(20) / 10)
    assert probe(output).duration == pytest.approx(2)
    assert difference(shown(output), shown(source)) < 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".gif"])
def test_a_variable_rate_is_kept(tmp_path, suffix):
    source = make_clip(tmp_path / "in.mkv", UNEVEN)
    assert probe(source).times[12] == pytest.approx(0.98)
    assert probe(copy_clip(source, suffix)).times == pytest.approx(probe(source).times)


def test_ntsc_times_are_exact(tmp_path):
    source = make_clip(tmp_path / "in.mp4", video="testsrc2=s=96x64:r=30000/1001:d=1")
    assert probe(copy_clip(source, ".mp4")).times == probe(source).times


def test_an_avi_with_reordered_frames_keeps_them_evenly_spaced(tmp_path):
    source = make_clip(tmp_path / "in.avi", "-c:v libx264 -bf 3")
    assert probe(copy_clip(source, ".mp4")).times == pytest.approx(np.arange(20) / 10)


def test_a_clip_cut_without_encoding_shows_only_its_own_frames(tmp_path):
    ffmpeg("-ss 0.4 -i", make_clip(tmp_path / "whole.mp4"), "-c copy", source := tmp_path / "in.mp4")
    assert read_clip(source).frame_count == 16
    assert difference(shown(copy_clip(source, ".mp4")), shown(source)) < 3


def test_a_change_of_size_is_scaled_to_the_first_frame(tmp_path):
    parts = [ffmpeg(f"-f lavfi -i testsrc2=s={size}:r=10:d=1 -bf 0 -f h264 -") for size in ("96x64", "48x32")]
    (tmp_path / "call.h264").write_bytes(b"".join(parts))
    ffmpeg("-r 10 -i", tmp_path / "call.h264", "-c copy", source := tmp_path / "in.mkv")
    assert [(frame.width, frame.height) for frame in probe(copy_clip(source, ".mp4")).frames] == [(96, 64)] * 20


def test_a_live_recording_has_no_frame_count_and_still_works(tmp_path):
    (source := tmp_path / "live.webm").write_bytes(ffmpeg(f"-f lavfi -i {MOVING} -live 1 -f webm -"))
    assert read_clip(source).frame_count == len(probe(copy_clip(source, ".mp4")).frames) == 20


@pytest.mark.parametrize(
    ("flag", "suffix"),
    [(f"-display_rotation {angle}", ".mp4") for angle in (90, 180, 270)]
    + [("-display_rotation 90 -display_hflip", ".mov"), ("-display_vflip", ".mp4")]
    + [("-display_rotation 90", suffix) for suffix in (".mkv", ".webm", ".avi")],
)
def test_rotation_is_honoured(tmp_path, flag, suffix):
    ffmpeg(flag, "-i", make_clip(tmp_path / "flat.mp4"), "-c copy", source := tmp_path / "in.mp4")
    assert difference(np.ravel([frame.pixels for frame in read_clip(source).frames()]), shown(source)) < 8
    output = copy_clip(source, suffix)
    assert difference(shown(output), shown(source)) < 8
    assert probe(output).rotation == (0 if suffix in (".webm", ".avi") else probe(source).rotation)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("size", [(1, 1), (97, 65)])
@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_odd_sizes_are_kept(tmp_path, suffix, size, pixel_format):
    source = make_clip(tmp_path / "in.mkv", "-vf scale={}:{} -c:v ffv1 -pix_fmt {}".format(*size, pixel_format), BARS)
    output = copy_clip(source, suffix)
    assert probe(output).size == size
    assert difference(shown(output), shown(source)) < 3


@pytest.mark.parametrize("suffix", SUFFIXES[:5])
def test_non_square_pixels_are_kept(tmp_path, suffix):
    source = make_clip(tmp_path / "in.mp4", "-vf setsar=4/3")
    assert probe(copy_clip(source, suffix)).aspect == Fraction(4, 3)


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("matrix", ["smpte170m", "bt709", "bt2020nc"])
def test_colour_comes_out_as_it_went_in(tmp_path, matrix, levels, suffix):
    options = f"-vf scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p -qp 0"
    source = make_clip(tmp_path / "in.mp4", options, "color=0xC83C28:s=96x64:r=10:d=0.3,format=rgb24")
    assert next(read_clip(source).frames()).pixels[30, 40].tolist() == pytest.approx([200, 60, 40], abs=2)
    output = copy_clip(source, suffix)
    assert probe(output).colour == probe(source).colour
    assert difference(shown(output), shown(source)) < 1


def test_samples_that_rgb_cannot_hold_are_kept(tmp_path):
    source = make_clip(tmp_path / "in.mp4", "-qp 0", "color=s=96x64:r=10:d=0.3,geq=lum=250:cb=30:cr=200")
    before, after = (probe(path).frames[0].to_ndarray() for path in (source, copy_clip(source, ".mp4")))
    assert difference(after, before) < 0.5


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_stays_hdr(tmp_path, transfer):
    ramp = "color=s=512x64:r=10:d=0.3,format=yuv420p10le,geq=lum=200+X:cb=512:cr=512"
    source = make_clip(tmp_path / "in.mp4", f"{HDR.format(transfer)} -x265-params log-level=none:{HDR10}", ramp)
    before, after = probe(source), probe(output := copy_clip(source, ".mp4"))
    assert (after.codec, after.format, after.colour) == ("hevc", "yuv420p10le", before.colour)
    assert b"hvc1" in output.read_bytes()  # the only form of HEVC that Apple's players take
    for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert after.side_data[kind] == before.side_data[kind]
    luma = [np.frombuffer(clip.frames[0].planes[0], np.int16)[:512] for clip in (before, after)]
    assert np.abs(luma[0] - luma[1]).mean() < 0.7  # a pass through 8 bits would give 1


def test_the_preview_of_hdr_is_tone_mapped(tmp_path):
    reference_white = "color=s=96x64:r=10:d=0.3,format=yuv420p10le,geq=lum=573:cb=512:cr=512"  # 203 nits, 58% in PQ
    source = make_clip(tmp_path / "in.mp4", HDR.format("smpte2084") + " -x265-params log-level=none", reference_white)
    write_preview(read_clip(source), preview := tmp_path / "preview.mp4")
    assert (probe(preview).format, probe(preview).colour) == ("yuv420p", (1, 1, 1, 1))
    assert 200 < shown(preview).mean() < 250  # left as it is, it would show as 148


def test_the_preview_plays_in_a_browser(tmp_path):
    options = f"{UNEVEN.replace('-vf ', '-vf scale=97:65,setsar=2,')} -c:v ffv1 -c:a flac"
    source = make_clip(tmp_path / "in.mkv", options, sound="sine=d=1")
    write_preview(read_clip(source), tmp_path / "preview.mp4")
    preview = probe(tmp_path / "preview.mp4")
    assert (preview.codec, preview.format, preview.size, preview.tracks[0][0]) == ("h264", "yuv420p", (194, 64), "aac")
    assert preview.times == pytest.approx(probe(source).times)


def test_a_gif_keeps_its_colours_delays_transparency_and_loop(tmp_path):
    frames = [Image.new("RGBA", (8, 8)) for _ in range(3)]
    for index, frame in enumerate(frames):
        frame.paste((200, 70 * index, 30, 255), (2 * index, 0, 2 * index + 3, 8))
    frames[0].save(tmp_path / "in.gif", append_images=frames[1:], duration=[50, 200, 700], loop=3, disposal=2)
    result = Image.open(copy_clip(tmp_path / "in.gif", ".gif"))
    assert result.info["loop"] == 3
    for frame, expected, delay in zip(ImageSequence.Iterator(result), frames, [50, 200, 700], strict=True):
        assert frame.info["duration"] == delay
        assert frame.convert("RGBA").convert("RGBa").tobytes() == expected.convert("RGBa").tobytes()


def test_a_folder_is_read_in_natural_order_and_keeps_its_stems(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number in (10, 2, 1):
        Image.new("RGBA", (16, 16), (number, 0, 0, 99)).save(folder / f"f{number}.{'PNG' if number == 2 else 'tif'}")
    (folder / "._f1.png").write_text("left by a Mac")
    (folder / "notes.txt").write_text("no frame")
    frames = read_clip(folder, fps=10).frames()
    assert [(frame.pixels[0, 0, 0], frame.time_s) for frame in frames] == [(1, 0), (2, 0.1), (10, 0.2)]
    output = copy_clip(folder, "")
    assert names(output) == ["f1.png", "f10.png", "f2.png"]
    assert Image.open(output / "f10.png").getpixel((0, 0)) == (10, 0, 0, 99)


def test_frames_become_a_tagged_clip_and_back(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number in range(3):
        Image.fromarray(picture()).save(folder / f"{number}.png")
    video = copy_clip(folder, ".mp4")
    assert (probe(video).times, probe(video).colour) == ([0, 0.04, 0.08], (1, 1, 1, 13))
    assert difference(shown(video), np.ravel([picture()] * 3)) < 1.5
    assert names(copy_clip(video, "")) == ["000001.png", "000002.png", "000003.png"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_trim_yields_the_same_frames_as_a_full_read(tmp_path, suffix):
    clip = read_clip(make_clip(tmp_path / f"in{suffix}", "-g 4"))
    part = clip.trimmed(1.5, 1.8)
    assert (part.frame_count, part.duration_s) == (3, pytest.approx(0.3))
    for frame, expected in zip(part.frames(), list(clip.frames())[15:18], strict=True):
        assert frame.time_s == expected.time_s
        assert np.array_equal(frame.pixels, expected.pixels)


def test_a_clips_ratios_are_fractions_as_a_folders_are(tmp_path):
    clip = read_clip(make_clip(tmp_path / "in.mp4", "-vf setsar=4/3"))
    ratios = clip.rate, clip.time_base, clip.coding.pixel_aspect
    assert ratios == (10, Fraction(1, 10240), Fraction(4, 3))
    assert {type(ratio) for ratio in ratios} == {Fraction}


def test_hdr_keeps_its_tags_through_a_folder_of_frames(tmp_path):
    source = make_clip(tmp_path / "in.mp4", f"{HDR.format('smpte2084')} -x265-params log-level=none -frames 2")
    frames = copy_clip(source, "")
    assert b"cICP\x09\x10\0\1" in (frames / "000001.png").read_bytes()
    assert probe(copy_clip(frames, ".mp4")).colour[2:] == (9, 16)
