"""Writes a clip's result in segments, each a folder, and joins them without a second encode."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import av
from av.container import OutputContainer

from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_writer import (
    UNWRITABLE,
    Draft,
    WriteFrame,
    draft_clip,
    frame_writer,
    is_frame_output,
    picture_writer,
    with_tracks,
    write_clip,
)
from derain_core.media.containers import container_of
from derain_core.media.encoder import Clock, picture_file
from derain_core.media.faults import FileError, as_file_error
from derain_core.media.ffmpeg import open_container
from derain_core.media.folders import frame_name
from derain_core.media.photo_reader import read_photo

RECORD = "frames.json"  # each frame's time and duration, and what the segment lacks


@contextmanager
def write_segment(clip: Clip, path: Path, folder: Path) -> Iterator[WriteFrame]:
    """Yields a function that takes some consecutive new frames of `clip`, whose result is to be `path`."""
    with as_file_error(path, UNWRITABLE):
        folder.mkdir(exist_ok=True)
    is_gif, times = _is_gif(clip, path), []
    if is_gif or is_frame_output(clip, path):
        writer = frame_writer(path, draft := Draft(folder))
    else:
        writer = picture_writer(clip, path, draft := Draft(_picture(folder, path)), Clock(clip, container_of(path)))

    def add(frame: Frame) -> None:
        times.append((frame.time_s, frame.duration_s))
        grey, metadata = (False, {}) if is_gif else (frame.grey, frame.metadata)
        write(replace(frame, name=None, grey=grey, metadata=metadata))

    with writer as write:
        yield add
    with as_file_error(path, UNWRITABLE):
        (folder / RECORD).write_text(json.dumps({"times": times, "lost": list(draft.lost)}), encoding="utf-8")


def join_segments(clip: Clip, path: Path, folders: Sequence[Path], overwrite: bool = False) -> None:
    """Writes what `write_clip` would have, had it been given all their frames. The segments stay."""
    with as_file_error(path, UNWRITABLE):
        records = {folder: json.loads((folder / RECORD).read_bytes()) for folder in folders}
    times = {folder: record["times"] for folder, record in records.items() if record["times"]}
    stills = ((folder / frame_name(index), each) for folder in times for index, each in enumerate(times[folder]))
    if _is_gif(clip, path):
        with write_clip(clip, path, overwrite) as write:
            for still, (time_s, duration_s) in stills:
                photo = read_photo(still)
                write(Frame(photo.pixels, photo.alpha, time_s=time_s, duration_s=duration_s))
        return
    with draft_clip(clip, path, overwrite) as draft, as_file_error(path, UNWRITABLE):
        draft.lost.update((name, None) for record in records.values() for name in record["lost"])
        if is_frame_output(clip, path):
            names = chain(clip.frame_names, map(frame_name, count(clip.frame_count)))  # a packet may hold two frames
            for (still, _), name in zip(stills, names, strict=False):
                _link(still, draft.file / name)
                draft.names.append(name)
        else:
            with with_tracks(clip, path, draft) as (picture, clock):
                _copy_packets(clip, path, times, picture.file, clock)


def _is_gif(clip: Clip, path: Path) -> bool:
    """A GIF's frames lean on its first one's palette. Its segments are PNGs, so that it too is encoded only once."""
    return not is_frame_output(clip, path) and container_of(path).muxer == "gif"


def _picture(folder: Path, path: Path) -> Path:
    return folder / f"picture{path.suffix.lower()}"


def _link(file: Path, twin: Path) -> None:
    try:
        os.link(file, twin)
    except OSError:  # memory cards and some network disks have no hard links
        shutil.copyfile(file, twin)


def _copy_packets(clip: Clip, path: Path, times: dict[Path, list[list[float]]], picture: Path, clock: Clock) -> None:
    """Timed anew, as a segment's own clock starts at zero and may be coarse. No codec here reorders its frames."""
    with picture_file(clip, container_of(path), picture) as file:
        for folder, frames in times.items():
            with open_container(_picture(folder, path)) as segment:
                source = segment.streams.video[0]
                if not file.streams:
                    stream, header = _twin_of(source, file), source.codec_context.extradata
                    stream.time_base, stream.codec_context.framerate = clock.time_base, clip.rate
                if source.codec_context.extradata != header:
                    raise FileError(folder, "was encoded differently from the first segment; delete it and resume")
                packets = (packet for packet in segment.demux(source) if packet.size)
                for packet, (time_s, duration_s) in zip(packets, frames, strict=True):
                    packet.stream, packet.time_base = stream, clock.time_base
                    packet.pts, packet.duration = clock.place(time_s, duration_s)
                    packet.dts = packet.pts
                    file.mux(packet)
        file.close()


def _twin_of(source: av.VideoStream, file: OutputContainer) -> av.VideoStream:
    """With what PyAV's template leaves out: the tag that names a profile, the pixels' shape, and WebM's alpha flag."""
    stream = file.add_stream_from_template(source, opaque=True)
    stream.codec_context.codec_tag = source.codec_context.codec_tag
    if source.sample_aspect_ratio:
        stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
    stream.metadata.update(source.metadata)
    return stream
