"""Joins the new picture with the source's other tracks, chapters and tags."""

from pathlib import Path
from uuid import UUID

from derain_core.media import timecode
from derain_core.media.clip import Clip, Track
from derain_core.media.containers import INDEXED, Container
from derain_core.media.ffmpeg import input_arguments, run_ffmpeg, url
from derain_core.media.tracks import fits

BRAND_TAGS = ("major_brand", "minor_version", "compatible_brands")  # of the source's container, not of the clip
# Tags that MP4 has atoms for. Any other needs QuickTime's keyed form, from which fewer players read a title.
MP4_TAGS = {
    *(*BRAND_TAGS, "encoder", "creation_time", "location", "location-eng", "timecode", "xmp"),
    *("title", "artist", "album", "comment", "copyright", "date", "description", "genre"),
}
XMP_BOX = b"uuid" + UUID("be7acfcb-97a9-42e8-9c71-999491e3afac").bytes
# Cues before a cut get negative times. Drop them, and shorten the one that spans the cut.
CUES_FROM_ZERO = r"noise=amount=0:drop=lte(pts+duration\,0),setts=ts=max(PTS\,0):duration=DURATION+min(PTS\,0)"


def remux(picture: Path, start_s: float, end_s: float, clip: Clip, container: Container, output: Path) -> None:
    """`picture` begins at zero, and shows the clip's time from `start_s` to `end_s`."""
    # An AVI has no start times, so sound from elsewhere must begin exactly with the picture.
    cut = clip.is_trimmed or (container.muxer == "avi" and clip.container != "avi")
    start_s, length_s = clip.origin_s + start_s, end_s - start_s  # on the file's own clock
    # A late start is kept where an editor may have meant it. A transport stream's clock starts anywhere.
    zero_s = start_s if cut else min(clip.origin_s, 0) if clip.container in INDEXED else clip.origin_s
    arguments = ["-copyts", "-itsoffset", f"{start_s - zero_s:.6f}", *input_arguments(picture)]
    if clip.container:
        if clip.is_trimmed and clip.container in INDEXED and start_s > clip.origin_s + 1:
            arguments += ["-noaccurate_seek", "-seek_timestamp", "1", "-ss", f"{start_s - 1:.6f}"]
        arguments += ["-itsoffset", f"{-zero_s:.6f}", *input_arguments(clip.path)]
        arguments += ["-map_metadata", "1", "-map_chapters", "1"]
    arguments += ["-map", "0:v", "-codec", "copy"]
    tracks = [track for track in clip.tracks if fits(track, clip, container)]
    for number, track in enumerate(sorted(tracks, key=lambda track: track.kind == "attachment"), start=1):
        arguments += ["-map", f"1:{track.stream}"]
        if track.title:
            arguments += [f"-metadata:s:{number}", f"title={track.title}"]
        if track.kind in ("audio", "subtitle") and (cut or not container.holds(track.codec)):
            arguments += _conversion(track, container, number)
    if clip.is_trimmed:
        arguments += ["-t", f"{length_s:.6f}"]
    arguments += _tag_arguments(clip, container)
    if container.muxer == "webm":  # its codecs do not record the shape of a pixel
        width, height = clip.shown_size
        arguments += ["-aspect:0", f"{width / height:.9f}"]
    run_ffmpeg(*arguments, "-avoid_negative_ts", "disabled", "-f", container.muxer, url(output))
    if "xmp" in clip.tags and container.muxer in ("mp4", "mov"):  # FFmpeg reads this box, but does not write it
        box = XMP_BOX + clip.tags["xmp"].encode(errors="surrogateescape")
        with output.open("ab") as file:
            file.write((4 + len(box)).to_bytes(4) + box)


def _tag_arguments(clip: Clip, container: Container) -> list[str]:
    picture = dict(clip.picture_tags)
    # The keyed form repeats the date, and FFmpeg reads such a pair back as "date;date", which it cannot write again.
    changes = {"creation_time": clip.tags.get("creation_time", "").partition(";")[0]} | dict.fromkeys(BRAND_TAGS, "")
    first_frame = round((clip.times[clip.span.start] - clip.times[0]) * clip.rate)
    changes["timecode"] = timecode.advanced(picture.pop("timecode", ""), first_frame, clip.rate)
    if container.muxer in ("matroska", "webm") and clip.coding.stereo:
        picture["stereo_mode"] = clip.coding.stereo
    arguments = [word for key, value in changes.items() for word in ("-metadata", f"{key}={value}")]
    arguments += [word for key, value in picture.items() for word in ("-metadata:s:0", f"{key}={value}")]
    if container.muxer in ("mp4", "mov"):
        keyed = any(tag.lower() not in MP4_TAGS for tag in clip.tags)
        arguments += ["-movflags", "+faststart+use_metadata_tags" if keyed else "+faststart"]
    return arguments


def _conversion(track: Track, container: Container, number: int) -> list[str]:
    if track.kind == "subtitle":
        return [f"-codec:{number}", container.subtitles[0], f"-bsf:{number}", CUES_FROM_ZERO]
    filters = "atrim=start=0,aresample=async=1:first_pts=0"  # silence where the track has a gap or starts late
    if container.sound[0] == "opus":
        filters += ",aformat=channel_layouts=7.1|5.1|stereo|mono"
        return [f"-codec:{number}", "libopus", f"-filter:{number}", filters]
    # A trim need not compress what an editor keeps as samples.
    codec = track.codec if track.codec.startswith("pcm") and container.holds(track.codec) else container.sound[0]
    return [f"-codec:{number}", codec, f"-filter:{number}", filters, f"-b:{number}", "256k"]
