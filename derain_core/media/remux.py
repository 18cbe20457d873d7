"""Joins the new picture with the source's sound, subtitles, chapters and tags."""

from pathlib import Path

from derain_core.media.clip import Clip, Track
from derain_core.media.containers import TEXT_SUBTITLES, Container
from derain_core.media.ffmpeg import input_arguments, run_ffmpeg, url

BRAND_TAGS = ("major_brand", "minor_version", "compatible_brands")  # of the source's container, not of the clip
# Tags that MP4 has atoms for. Any other needs QuickTime's keyed form, from which fewer players read a title.
MP4_TAGS = {
    *(*BRAND_TAGS, "encoder", "creation_time", "location", "location-eng"),
    *("title", "artist", "album", "comment", "copyright", "date", "description", "genre"),
}
# Seeking leaves earlier cues in, at negative times. Drop them, and shorten the one that spans the cut.
CUES_FROM_ZERO = r"noise=amount=0:drop=lte(pts+duration\,0),setts=ts=max(PTS\,0):duration=DURATION+min(PTS\,0)"


def remux(picture: Path, start_s: float, end_s: float, clip: Clip, container: Container, output: Path) -> None:
    """`picture` begins at zero, and shows the source's time from `start_s` to `end_s`."""
    # An AVI has no start times, so sound from elsewhere must begin exactly with the picture.
    cut = clip.is_trimmed or (container.muxer == "avi" and clip.container != "avi")
    arguments = [] if cut else ["-copyts", "-itsoffset", f"{start_s:.6f}"]
    arguments += input_arguments(picture)
    if clip.container:
        arguments += cut_arguments(start_s, end_s) if cut else []
        arguments += [*input_arguments(clip.path), "-map_metadata", "1", "-map_chapters", "1"]
    arguments += ["-map", "0:v", "-codec", "copy"]
    tracks = [track for track in clip.tracks if _fits(track, container, cut)]
    for number, track in enumerate(tracks, start=1):
        arguments += ["-map", f"1:{track.stream}"]
        if cut or not container.holds(track.codec):
            arguments += _conversion(track, container, number)
    if cut and container.subtitles:  # the input's own limit does not apply to cues and chapters
        arguments += ["-t", f"{end_s - start_s:.6f}"]
    if container.muxer == "matroska" and clip.container == "matroska":
        arguments += ["-map", "1:t?"]  # the subtitles' fonts
    arguments += _tag_arguments(clip.tags, container)
    if container.muxer == "webm":  # its codecs do not record the shape of a pixel
        width, height = clip.shown_size
        arguments += ["-aspect", f"{width / height:.9f}"]
    run_ffmpeg(*arguments, "-avoid_negative_ts", "disabled", "-f", container.muxer, url(output))


def cut_arguments(start_s: float, end_s: float) -> list[str]:
    """Input options that take this stretch of the file's own clock, and move it to zero."""
    return ["-seek_timestamp", "1", "-ss", f"{start_s:.6f}", "-t", f"{end_s - start_s:.6f}"]


def _tag_arguments(tags: dict[str, str], container: Container) -> list[str]:
    # The keyed form repeats the date, and FFmpeg reads such a pair back as "date;date", which it cannot write again.
    date = tags.get("creation_time", "").partition(";")[0]
    changes = [f"creation_time={date}", *(f"{tag}=" for tag in BRAND_TAGS)]
    arguments = [word for change in changes for word in ("-metadata", change)]
    if container.muxer in ("mp4", "mov"):
        keyed = any(tag.lower() not in MP4_TAGS for tag in tags)
        arguments += ["-movflags", "+faststart+use_metadata_tags" if keyed else "+faststart"]
    return arguments


def _fits(track: Track, container: Container, cut: bool) -> bool:
    if track.kind == "audio":
        return bool(container.sound)
    if track.codec in TEXT_SUBTITLES:
        return bool(container.subtitles)
    return container.holds(track.codec) and not cut  # pictures cannot be converted to text


def _conversion(track: Track, container: Container, number: int) -> list[str]:
    if track.kind == "subtitle":
        return [f"-codec:{number}", container.subtitles[0], f"-bsf:{number}", CUES_FROM_ZERO]
    filters = "aresample=async=1:first_pts=0"  # silence where the track has a gap or starts late
    if container.sound[0] == "opus":
        filters += ",aformat=channel_layouts=7.1|5.1|stereo|mono"
        return [f"-codec:{number}", "libopus", f"-filter:{number}", filters]
    return [f"-codec:{number}", container.sound[0], f"-filter:{number}", filters, f"-b:{number}", "256k"]
