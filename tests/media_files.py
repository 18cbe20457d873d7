"""Makes test files, and reads results back as other programs would."""

import re
import subprocess
from types import SimpleNamespace

import av
import imageio_ffmpeg
import numpy as np

from derain_core.media.clip_reader import read_clip
from derain_core.media.clip_writer import write_clip
from derain_core.media.codecs import Request

TRACKS = ("audio", "subtitle")
BARS = "smptehdbars=s=96x64:r=10:d=1"
MOVING = "testsrc2=s=96x64:r=10:d=2"
BEEP = r"aevalsrc=sin(6000*t)*between(t\,1\,1.2):s=48000:d=2"  # silent until 1 s


def picture(height=40, width=56, channels=3, dtype=np.uint8):
    """Smooth ramps, different in each channel and each corner."""
    y, x = np.mgrid[:height, :width] / max(height, width)
    planes = [0.1 + 0.8 * x, 0.2 + 0.7 * y, 0.9 - 0.3 * x - 0.5 * y, 0.3 + 0.3 * x + 0.3 * y][:channels]
    pixels = (np.dstack(planes) * np.iinfo(dtype).max).astype(dtype)
    return pixels[..., 0] if channels == 1 else pixels


def difference(a, b):
    """The mean absolute difference, in 8-bit levels."""
    assert a.shape == b.shape
    return np.abs(a / np.iinfo(a.dtype).max - b / np.iinfo(b.dtype).max).mean() * 255


def ffmpeg(*arguments):
    """Splits strings into words, and leaves paths whole."""
    words = [word for item in arguments for word in (item.split() if isinstance(item, str) else [item])]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def make_clip(path, options="", video=MOVING, sound=None):
    ffmpeg(f"-f lavfi -i {video}", f"-f lavfi -i {sound}" if sound else "", options, path)
    return path


def copy_clip(source, suffix, start=None, end=None, **request):
    """Passes a clip through the reader and the writer."""
    clip, output = read_clip(source).trimmed(start, end).stored_as(Request(**request)), source.with_name(f"out{suffix}")
    with write_clip(clip, output) as write:
        for frame in clip.frames():
            write(frame)
    return output


def shown(path):
    """The frames as a player shows them, upright and in RGB, in one flat array."""
    options = "-fps_mode passthrough -vf scale=flags=accurate_rnd+full_chroma_int -pix_fmt rgb24 -f rawvideo -"
    return np.frombuffer(ffmpeg("-i", path, options), np.uint8)


def probe(path):
    with av.open(path, container_options={"fflags": "-genpts"}) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        first = frames[0]
        return SimpleNamespace(
            frames=frames,
            times=[float(stamp * stream.time_base) for f in frames if (stamp := f.best_effort_timestamp) is not None],
            duration=container.duration / 1e6,
            size=(first.width, first.height),
            codec=stream.codec_context.name,
            profile=stream.codec_context.profile,
            picture_tags={key.lower(): value for key, value in stream.metadata.items()},
            streams=[(s.type, s.metadata.get("title") or s.metadata.get("name")) for s in container.streams],
            format=first.format.name,
            colour=(first.colorspace, first.color_range, first.color_primaries, first.color_trc),
            rotation=first.rotation,
            aspect=stream.sample_aspect_ratio,
            side_data={kind.name: bytes(data) for kind, data in first.side_data.items()},
            tags={key.lower(): value for key, value in container.metadata.items()},
            chapters=[chapter["metadata"]["title"] for chapter in container.chapters()],
            tracks=[(s.codec_context.codec.canonical_name, s.language) for s in container.streams if s.type in TRACKS],
        )


def beep_time(path):
    """When the sound first gets loud, on the file's own clock."""
    with av.open(path) as container:
        for frame in container.decode(audio=0):
            samples = frame.to_ndarray()[0]
            loud = np.flatnonzero(np.abs(samples) > (0.3 if samples.dtype.kind == "f" else 10000))
            if loud.size:
                return frame.time + loud[0] / len(samples) * frame.samples / frame.sample_rate
    return None


def cut_short(path, share=0.6):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    return path


def names(folder):
    """Hidden files too, so that a draft left behind shows."""
    return sorted(entry.name for entry in folder.iterdir())


def field_coded_h264(frames):
    """As AVCHD stores it, with each field a picture of its own. x264 cannot, so this spells out uncompressed ones.

    Frame `n` has the luma 40 + 10n in its top field, and 100 more in its bottom field.
    """

    def unit(header, *parts):
        data = b""
        for part in (*parts, "1"):  # bits are padded to a whole byte
            bits = "" if isinstance(part, bytes) else part.replace(" ", "")
            data += int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8)) if bits else part
        return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", data)

    # Main profile, 16×32, fields allowed, 25 frames a second. The last bit of each is its stop bit.
    sequence = f"01001101 00000000 00011110 1 1 1 1 010 0 1 1 0 0 1 0 1 0000 1 {1:032b} {50:032b} 1 0000 1"
    headers = unit(0x67, sequence)[:-1] + unit(0x68, "1 1 0 0 1 1 1 0 00 1 1 1 0 0 0 1")[:-1]
    stream = b""
    for frame in range(frames):
        top, bottom = (bytes([level + 10 * frame] * 256 + [128] * 128) for level in (40, 140))
        stream += headers + unit(0x65, f"1 0001000 1 0000 1 0 {('1', '010')[frame % 2]} 0000 00 1 000011010", top)
        stream += unit(0x61, "1 0001000 1 0000 1 1 0001 0 1 000011010", bottom)
    return stream
