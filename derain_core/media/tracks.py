"""The streams beside a clip's picture, and which of them an output can carry."""

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from derain_core.media.clip import Clip, Track
from derain_core.media.containers import TEXT_SUBTITLES, Container

COPIED_VIDEO = {"mp4": ("h264", "hevc", "av1", "vp9", "mpeg4"), "webm": ("vp8", "vp9", "av1")}
COPIED_VIDEO["mov"] = ("h264", "hevc", "mpeg4", "mjpeg", "prores", "dnxhd")
COPIED_VIDEO["matroska"] = (*COPIED_VIDEO["mov"], *COPIED_VIDEO["webm"], "ffv1")


def list_tracks(container: InputContainer, picture: av.VideoStream) -> tuple[Track, ...]:
    # MP4's timecode and chapters are tracks too, which are written anew from the tags.
    others = (s for s in container.streams if s.index != picture.index and s.discard != Discard.all)
    return tuple(_track(s) for s in others if not (s.type == "data" and "timecode" in s.metadata))


def picture_tags(container: InputContainer, picture: av.VideoStream) -> dict[str, str]:
    holders = (picture.metadata, container.metadata, *(stream.metadata for stream in container.streams.data))
    timecodes = (value for tags in holders for key, value in tags.items() if key.lower() == "timecode")
    tags = {"title": _title(picture), "language": picture.language, "timecode": next(timecodes, None)}
    return {key: value for key, value in tags.items() if value}


def _track(stream: Stream) -> Track:
    kind, context = str(stream.type), stream.codec_context
    if kind in ("data", "attachment"):
        return Track(stream.index, kind, stream.name or "")
    # An iPhone's spatial sound has no decoder, and a broadcast may list a track that never comes. Neither can be muxed.
    if context is None or (isinstance(context, av.AudioCodecContext) and not context.sample_rate):
        return Track(stream.index, "unreadable", "")
    if stream.disposition & Disposition.attached_pic:
        kind = "cover"
    return Track(stream.index, kind, context.codec.canonical_name, _title(stream))


def _title(stream: Stream) -> str:
    return stream.metadata.get("title") or stream.metadata.get("name", "")  # MP4 reads it back as a name


def fits(track: Track, clip: Clip, container: Container) -> bool:
    if track.kind == "audio":
        return bool(container.sound)
    if track.codec in TEXT_SUBTITLES and track.kind == "subtitle":
        return bool(container.subtitles)
    if track.kind == "attachment":  # the subtitles' fonts
        return container.muxer == "matroska"
    if clip.is_trimmed:  # the rest can only be copied, and a copy cannot be cut at any frame
        return False
    match track.kind:
        case "subtitle":
            return container.holds(track.codec)
        case "video":
            return clip.container in ("mov", "matroska") and track.codec in COPIED_VIDEO.get(container.muxer, ())
        case "cover":
            return container.muxer == "mp4" and track.codec in ("mjpeg", "png")
        case _:  # GoPro's telemetry is the only data that FFmpeg can write
            return track.codec == "bin_data" and clip.container == "mov" and container.muxer in ("mp4", "mov")
