"""What each kind of clip file can hold."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from derain_core.media.codecs import CODECS

INDEXED = ("mov", "matroska", "avi")  # FFmpeg's readers that can seek to a keyframe
TEXT_SUBTITLES = ("subrip", "ass", "ssa", "mov_text", "webvtt", "text")


class Container(NamedTuple):
    """The first sound or subtitle codec listed is the one that others are converted to."""

    muxer: str
    codecs: tuple[str, ...] = ()  # that it is written with; the first plays most widely
    sound: tuple[str, ...] = ()
    subtitles: tuple[str, ...] = ()
    rotates: bool = False  # players honour its rotation flag

    def holds(self, codec: str) -> bool:
        return any(fnmatchcase(codec, pattern) for pattern in self.sound + self.subtitles)


_COMMON_SOUND = ("aac", "mp3", "ac3", "eac3", "alac")
_MP4 = Container("mp4", ("h264", "hevc", "vp9", "av1"), (*_COMMON_SOUND, "opus", "flac"), ("mov_text",), rotates=True)
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": Container(
        "mov",
        ("h264", "hevc", "prores", "dnxhr"),
        (*_COMMON_SOUND, "pcm_[sf][123]?[lb]e", "pcm_u8"),
        ("mov_text",),
        rotates=True,
    ),
    ".mkv": Container(
        "matroska",
        tuple(CODECS),
        (*_COMMON_SOUND, "opus", "flac", "vorbis", "mp2", "dts", "truehd", "pcm_s[123]?[lb]e", "pcm_f??le", "pcm_u8"),
        ("subrip", "ass", "webvtt", "dvd_subtitle", "dvb_subtitle", "hdmv_pgs_subtitle"),
        rotates=True,
    ),
    ".webm": Container("webm", ("vp9", "av1"), ("opus", "vorbis"), ("webvtt",)),
    ".avi": Container("avi", ("h264", "ffv1"), ("pcm_s16le", "pcm_s24le", "pcm_u8", "mp2", "mp3", "ac3", "aac")),
    ".gif": Container("gif"),
}
# All that is read.
CLIP_SUFFIXES = (
    *CONTAINERS,
    *(".3gp", ".3g2", ".qt", ".f4v", ".ts", ".mts", ".m2ts", ".m2t", ".tod", ".mpg", ".mpeg", ".vob", ".mod", ".m2v"),
    *(".wmv", ".asf", ".flv", ".mxf", ".dv", ".nut", ".y4m", ".h264", ".264", ".hevc", ".h265", ".265"),
)


def container_of(path: Path) -> Container:
    return CONTAINERS[path.suffix.lower()]


def result_suffix(source: str, codec: str | None) -> str:
    """For a clip in a folder: its own where that can be written, and otherwise one that holds its codec and sound."""
    wishes = (source, *([".mov"] if source.lower() in (".mxf", ".dv") else []), ".mp4", ".mov", ".mkv")
    written = (suffix for suffix in wishes if suffix.lower() in CONTAINERS)
    return next(suffix for suffix in written if codec in (None, *CONTAINERS[suffix.lower()].codecs))
