"""Chooses a result's codec, profile and pixel format."""

from pathlib import Path
from typing import NamedTuple

from derain_core.media.clip import Clip
from derain_core.media.codecs import CODECS, DEFAULT_CRF, GIF, INTERMEDIATES, Codec
from derain_core.media.containers import CONTAINERS, Container, container_of
from derain_core.media.faults import FileError

PRORES_PROFILES = {"Proxy": "proxy", "LT": "lt", "Standard": "standard", "HQ": "hq", "4444": "4444", "XQ": "4444xq"}
DNXHR_FORMATS = {"lb": "yuv422p", "sq": "yuv422p", "hq": "yuv422p", "hqx": "yuv422p10le", "444": "yuv444p10le"}
X264_FRAME_PACKING = {"left_right": "3", "top_bottom": "4"}


class Encoding(NamedTuple):
    codec: Codec
    pixel_format: str
    options: dict[str, str]
    alpha: bool
    fields: bool
    stereo: bool  # the stream itself says how its two views are laid out


def choose_encoding(clip: Clip, path: Path, container: Container | None = None) -> Encoding:
    """Refuses a request that the output cannot meet. The container is by default that of its suffix."""
    coding, request, container = clip.coding, clip.coding.request, container or container_of(path)
    if container.muxer == "gif":
        return Encoding(GIF, "pal8", {}, alpha=True, fields=False, stereo=False)
    name = request.codec or _default_codec(clip, container)
    codec = CODECS[name]
    if name not in container.codecs:
        homes = " ".join(suffix for suffix, other in CONTAINERS.items() if name in other.codecs)
        raise FileError(path, f"cannot hold {name}; use one of {homes}")
    if not _is_large_enough(clip, codec):
        raise FileError(clip.path, "is too small for {}, which needs {}×{} pixels".format(name, *codec.min_size))
    if request.crf is not None:
        request.check_crf(name)

    alpha = coding.alpha and codec.alpha
    # Stored upright, a turned clip's fields would be columns.
    upright = container.rotates or not any(coding.orientation)
    pixel_format, profile = _layout(clip, name, alpha)
    rows = coding.orientation.size(clip.width, clip.height)[1]
    halves = rows % (4 if "420" in pixel_format else 2) == 0  # each field needs whole rows of colour
    fields = bool(coding.first_field) and codec.fields and upright and halves
    options = codec.options | ({"profile": profile} if profile else {})
    if codec.crfs:
        options["crf"] = str(DEFAULT_CRF if request.crf is None else int(request.crf))
    if fields:
        options["flags"] = "+ildct+ilme"
    if name == "hevc":
        options["x265-params"] = ":".join(["log-level=none", *coding.hdr10])
    stereo = name == "h264" and coding.stereo in X264_FRAME_PACKING
    if name == "h264":
        flags = {coding.first_field: fields and 1, "frame-packing": X264_FRAME_PACKING.get(coding.stereo)}
        options["x264-params"] = ":".join(f"{flag}={value}" for flag, value in flags.items() if value)
    return Encoding(codec, pixel_format, options, alpha, fields, stereo)


def _default_codec(clip: Clip, container: Container) -> str:
    """The first that the container holds, from that which keeps most to that which plays everywhere."""
    coding = clip.coding
    wishes = [INTERMEDIATES.get(coding.codec, "")]
    if coding.alpha:
        wishes += ["ffv1", "prores", *(["vp9"] if container.muxer == "webm" else [])]
    if coding.deep and not coding.first_field:  # few players decode 10-bit H.264, and PyAV's VP9 has only 8 bits
        wishes += ["hevc", "av1"]
    usable = [name for name in wishes if name in container.codecs and _is_large_enough(clip, CODECS[name])]
    return next((name for name in usable if coding.request.crf is None or CODECS[name].crfs), container.codecs[0])


def _is_large_enough(clip: Clip, codec: Codec) -> bool:
    width, height = clip.coding.orientation.size(clip.width, clip.height)
    return width >= codec.min_size[0] and height >= codec.min_size[1]


def _layout(clip: Clip, name: str, alpha: bool) -> tuple[str, str]:
    """The pixel format and the profile."""
    coding, odd = clip.coding, clip.width % 2 or clip.height % 2
    planes, depth = "yuva" if alpha else "yuv", "10le" if coding.deep else ""
    match name:
        case "prores":
            profile = PRORES_PROFILES.get(coding.profile, "hq")
            if not (alpha or odd or coding.chroma == "444" or profile.startswith("4444")):
                return "yuv422p10le", profile
            return f"{planes}444p10le", profile if profile.startswith("4444") else "4444"
        case "dnxhr":
            profile = coding.profile.lower().removeprefix("dnxhr ")
            if profile not in DNXHR_FORMATS:
                profile = "444" if coding.chroma == "444" else "hqx" if coding.deep else "hq"
            return DNXHR_FORMATS[profile], f"dnxhr_{profile}"
        case "ffv1" if coding.codec == "ffv1":
            return coding.pixel_format, ""
        case "ffv1" if coding.rgb:
            return (("bgr0", "bgra"), ("rgb48le", "rgba64le"))[coding.deep][alpha], ""
        case "ffv1":
            return f"{planes}{coding.chroma}p{depth}", ""
        case "vp9":
            return f"{planes}420p", ""
        case "av1":
            return f"yuv420p{depth}", ""
        case _:  # H.264 and HEVC cannot halve an odd size
            return f"yuv{'444' if odd else coding.chroma}p{depth}", ""
