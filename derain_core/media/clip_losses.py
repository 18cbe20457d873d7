"""What a clip's output cannot hold, by name."""

from derain_core.media.clip import Clip, Track
from derain_core.media.codecs import CODECS
from derain_core.media.containers import Container
from derain_core.media.encoding import Encoding
from derain_core.media.tracks import fits

TRACK_NAMES = {
    "audio": "sound",
    "subtitle": "subtitles",
    "video": "further video tracks",
    "cover": "cover art",
    "attachment": "attached files",
    "unreadable": "tracks that FFmpeg cannot decode",
}
BT709, UNSTATED, BT601 = 1, 2, (5, 6)
LEAD_IN_S = 0.1  # sound codecs start up to this much early


def losses(clip: Clip, container: Container, encoding: Encoding | None) -> list[str]:
    """A folder of frames has no `encoding`."""
    coding, matroska = clip.coding, container.muxer in ("matroska", "webm")
    has_sound = any(track.kind == "audio" for track in clip.tracks)
    lost = {
        "sound before the first frame": container.muxer == "avi"
        and (has_sound and not clip.is_trimmed and clip.container != "avi" and clip.times[0] > LEAD_IN_S),
        "depth beyond 8 bits": coding.deep and encoding and not encoding.pixel_format.endswith("le"),
        "colour matrix": encoding and _misstates_matrix(clip, container, encoding),
        "interlacing flag": coding.first_field and not (encoding and encoding.fields),
        "stereo flag": coding.stereo and not (matroska or (encoding and encoding.stereo)),
        "timecode": "timecode" in clip.picture_tags and not container.sound,
        "chapters": clip.has_chapters and not container.subtitles,  # the same containers hold both
        "colour profile": clip.has_profile and encoding,
        "XMP": "xmp" in clip.tags and container.muxer not in ("mp4", "mov"),
    }
    tracks = [track_name(track) for track in clip.tracks if not fits(track, clip, container)]
    return [*tracks, *(name for name, is_lost in lost.items() if is_lost), *coding.left_behind]


def track_name(track: Track) -> str:
    return TRACK_NAMES.get(track.kind, "data tracks")


def _misstates_matrix(clip: Clip, container: Container, encoding: Encoding) -> bool:
    """FFmpeg's DNxHR always says BT.709, and FFV1 in AVI says nothing, which is taken for BT.601."""
    matrix = clip.coding.colorspace
    if encoding.codec is CODECS["ffv1"] and container.muxer == "avi":
        return not clip.coding.rgb and matrix not in (UNSTATED, *BT601)
    return encoding.codec is CODECS["dnxhr"] and matrix not in (UNSTATED, BT709)
