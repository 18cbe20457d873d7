"""The video codecs that are written, and what each can hold."""

from typing import NamedTuple

from derain_core.errors import DerainError

DEFAULT_CRF = 12


class Codec(NamedTuple):
    encoder: str
    options: dict[str, str]
    crfs: range = range(0)  # none, if its profile sets the quality
    alpha: bool = False
    fields: bool = False  # it records interlacing
    min_size: tuple[int, int] = (1, 1)


# No B-frames: they would blur the last frame's duration, and AVI cannot time them.
_X26X = {"preset": "superfast", "bf": "0"}
_VP9 = {"b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"}
CODECS = {
    "h264": Codec("libx264", _X26X, range(52), fields=True),
    "hevc": Codec("libx265", _X26X, range(52), min_size=(64, 64)),
    "vp9": Codec("libvpx-vp9", _VP9, range(64), alpha=True),
    "av1": Codec("libsvtav1", {"preset": "10"}, range(1, 64), min_size=(64, 64)),  # SVT-AV1 crashes on less
    "prores": Codec("prores_ks", {}, alpha=True, fields=True),
    "dnxhr": Codec("dnxhd", {}, min_size=(256, 120)),
    "ffv1": Codec("ffv1", {"level": "1"}, alpha=True, fields=True),
}
GIF = Codec("gif", {}, alpha=True)
# An editor's codec, by FFmpeg's name, and what it comes back as.
INTERMEDIATES = {
    **dict.fromkeys(("prores", "cfhd", "v210"), "prores"),
    "dnxhd": "dnxhr",
    **dict.fromkeys(("ffv1", "utvideo", "huffyuv", "ffvhuff", "magicyuv"), "ffv1"),
}


class Request(NamedTuple):
    """How the user wants a result stored."""

    codec: str | None = None
    crf: int | None = None
    as_frames: bool = False  # a folder of PNGs, though its name has a suffix

    def check(self) -> None:
        if self.codec not in (None, *CODECS):
            raise DerainError(f"codec must be one of {', '.join(CODECS)}, not {self.codec!r}")
        if self.codec and self.crf is not None:
            self.check_crf(self.codec)

    def check_crf(self, name: str) -> None:
        crfs = CODECS[name].crfs
        if not crfs:
            raise DerainError(f"{name} has a fixed quality, and takes no crf")
        if self.crf not in crfs:
            raise DerainError(f"crf must be from {crfs[0]} to {crfs[-1]} for {name}, not {self.crf!r}")
