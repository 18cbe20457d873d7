"""What each kind of clip file can hold."""

from fnmatch import fnmatchcase
from typing import NamedTuple

TEXT_SUBTITLES = ("subrip", "ass", "ssa", "mov_text", "webvtt", "text")


class Container(NamedTuple):
    """The first sound or subtitle codec listed is the one that others are converted to."""

    muxer: str
    sound: tuple[str, ...] = ()
    subtitles: tuple[str, ...] = ()
    rotates: bool = False  # players honour its rotation flag

    def holds(self, codec: str) -> bool:
        return any(fnmatchcase(codec, pattern) for pattern in self.sound + self.subtitles)


_COMMON_SOUND = ("aac", "mp3", "ac3", "eac3", "alac")
_MP4 = Container("mp4", (*_COMMON_SOUND, "opus", "flac"), ("mov_text",), rotates=True)
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": Container("mov", (*_COMMON_SOUND, "pcm_[sf][123]?[lb]e", "pcm_u8"), ("mov_text",), rotates=True),
    ".mkv": Container(
        "matroska",
        (*_COMMON_SOUND, "opus", "flac", "vorbis", "mp2", "dts", "truehd", "pcm_s[123]?[lb]e", "pcm_f??le", "pcm_u8"),
        ("subrip", "ass", "webvtt", "dvd_subtitle", "dvb_subtitle", "hdmv_pgs_subtitle"),
        rotates=True,
    ),
    ".webm": Container("webm", ("opus", "vorbis"), ("webvtt",)),
    ".avi": Container("avi", ("pcm_s16le", "pcm_s24le", "pcm_u8", "mp2", "mp3", "ac3", "aac")),
    ".gif": Container("gif"),
}
