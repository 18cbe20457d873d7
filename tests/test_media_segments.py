"""A clip that is written in segments and joined is the clip that would have been written in one piece."""

from contextlib import closing
from itertools import islice

import av
import numpy as np
import pytest
from media_files import BEEP, beep_time, copy_clip, difference, ffmpeg, make_clip, names, probe, shown

from derain_core.media.clip_reader import read_clip
from derain_core.media.clip_segments import join_segments, write_segment
from derain_core.media.codecs import Request

LARGE = "testsrc2=s=256x120:r=10:d=2"
UNEVEN = "-vf settb=1/90000,setpts=(N+0.4*sin(N))/9.7/TB -fps_mode passthrough -enc_time_base 1/90000"
HDR = "-pix_fmt yuv420p10le -vf setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
CLEAR = "-vf format=yuva420p,geq=lum=p(X\\,Y):a=2*X -c:v ffv1"


def in_segments(source, suffix, start=None, end=None, lengths=(7, 0, 1, 99), **request):
    clip, output = read_clip(source).trimmed(start, end).stored_as(Request(**request)), source.with_name(f"cut{suffix}")
    folders = [source.with_name(f"segment{number}") for number in range(len(lengths))]
    with closing(clip.frames()) as frames:
        for folder, length in zip(folders, lengths, strict=True):
            with write_segment(clip, output, folder) as write:
                for frame in islice(frames, length):
                    write(frame)
    join_segments(clip, output, folders)
    return output


def described(path):
    facts = vars(probe(path))
    frames = facts.pop("frames")
    facts["side_data"].pop("SEI_UNREGISTERED", None)
    with av.open(path) as container:
        stream = container.streams.video[0]
        header = stream.guessed_rate, stream.time_base, stream.codec_context.codec_tag, stream.codec_context.field_order
    return facts | {"frames": [(frame.duration, frame.interlaced_frame) for frame in frames], "header": header}


@pytest.mark.parametrize(
    ("name", "options", "suffix", "codec"),
    [
        *(("in.mp4", UNEVEN, suffix, None) for suffix in (".mp4", ".mov", ".mkv", ".webm", ".avi")),
        *(("in.mp4", "-vf setsar=4/3", suffix, None) for suffix in (".mp4", ".mkv", ".webm", ".avi")),
        *(("in.mkv", HDR, suffix, None) for suffix in (".mp4", ".mkv", ".webm")),
        *(("in.mkv", CLEAR, suffix, None) for suffix in (".mov", ".mkv", ".webm", ".avi", ".mp4")),
        *(("in.ts", "-vf setfield=bff -flags +ildct", ".mkv", codec) for codec in ("h264", "prores", "ffv1")),
        *(("in.mp4", "", ".mp4", codec) for codec in ("hevc", "vp9", "av1")),
        *(("in.mp4", "-vf setfield=tff -flags +ildct", ".mov", codec) for codec in ("h264", "prores", "dnxhr")),
    ],
)
def test_segments_join_to_the_same_clip(tmp_path, caplog, name, options, suffix, codec):
    source = make_clip(tmp_path / name, options, *([LARGE] if codec == "dnxhr" else []), sound=BEEP)
    whole, warnings = (
        copy_clip(source, suffix, codec=codec),
        [line.replace("/out.", "/cut.") for line in caplog.messages],
    )
    caplog.clear()
    joined = in_segments(source, suffix, codec=codec)
    assert described(joined) == described(whole)
    assert caplog.messages == warnings
    assert difference(shown(joined), shown(source)) < difference(shown(whole), shown(source)) + 0.3
    assert beep_time(joined) == beep_time(whole)
    assert read_clip(joined).coding == read_clip(whole).coding


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_turned_and_trimmed_clip_joins_too(tmp_path, suffix):
    ffmpeg(
        "-display_rotation 90 -i", make_clip(tmp_path / "a.mp4", sound=BEEP), "-c copy", source := tmp_path / "b.mp4"
    )
    whole, joined = copy_clip(source, suffix, 0.5, 1.7), in_segments(source, suffix, 0.5, 1.7)
    assert described(joined) == described(whole)
    assert (probe(joined).rotation, beep_time(joined)) == (90, beep_time(whole))


def test_joining_encodes_nothing_again(tmp_path):
    joined = in_segments(make_clip(tmp_path / "in.mp4"), ".mp4", lengths=(9, 11), crf=35)
    assert np.array_equal(shown(joined), np.concatenate([shown(tmp_path / f"segment{n}/picture.mp4") for n in (0, 1)]))


def test_a_gif_and_frames_are_the_same_byte_for_byte(tmp_path):
    source = make_clip(tmp_path / "in.mkv", CLEAR)
    assert in_segments(source, ".gif").read_bytes() == copy_clip(source, ".gif").read_bytes()
    whole, joined = copy_clip(source, ""), in_segments(source, "")
    assert names(joined) == names(whole)
    assert all((joined / name).read_bytes() == (whole / name).read_bytes() for name in names(whole))
