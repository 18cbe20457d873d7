"""Writes a clip as it is made, with its sound, as MPEG-TS. A codec that this cannot hold goes in Matroska."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import BinaryIO

import av
from av.container import InputContainer, OutputContainer

from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_losses import losses, track_name
from derain_core.media.clip_writer import UNWRITABLE, WriteFrame
from derain_core.media.containers import CONTAINERS, Container
from derain_core.media.encoder import Clock, Encoder
from derain_core.media.encoding import Encoding, choose_encoding
from derain_core.media.faults import FileError, as_file_error, warn_of_losses
from derain_core.media.ffmpeg import open_container
from derain_core.media.file_objects import name_of
from derain_core.media.overlap import write_behind
from derain_core.media.pipes import Outlet
from derain_core.media.stream_reader import Stream

TRANSPORT = Container("mpegts", ("h264", "hevc"), ("aac", "mp2", "mp3", "ac3", "eac3", "opus"))
# Each frame leaves at once, and waits at most two seconds for sound that has stopped coming.
PROMPT = {"flush_packets": "1", "max_interleave_delta": "2000000", "avoid_negative_ts": "make_non_negative"}
MUXER_OPTIONS = {"mpegts": {"max_delay": "100000"}, "matroska": {"live": "1", "cluster_time_limit": "0"}}
NO_DELAY = {
    "libx264": {"tune": "zerolatency"},
    "libx265": {"tune": "zerolatency"},
    "libvpx-vp9": {"lag-in-frames": "0"},
}
KEYFRAME_S = 2  # so that a viewer who joins does not wait long
LAYOUTS = {1: "mono", 6: "5.1", 8: "7.1"}


def stream_encoding(clip: Clip, name: Path) -> tuple[Container, Encoding]:
    container = TRANSPORT if clip.coding.request.codec in (None, *TRANSPORT.codecs) else CONTAINERS[".mkv"]
    encoding = choose_encoding(clip, name, container)
    keyframes = {"g": str(math.ceil(KEYFRAME_S * clip.rate))} if encoding.codec.crfs else {}
    return container, encoding._replace(options=encoding.options | NO_DELAY.get(encoding.codec.encoder, {}) | keyframes)


class SoundTrack:
    """Copied where the container holds its codec, and otherwise encoded as AAC."""

    def __init__(self, source: av.AudioStream, file: OutputContainer, container: Container, zero_s: float) -> None:
        codec = source.codec_context
        self._zero_s, self._last_s = zero_s, -math.inf
        # MPEG-TS's AAC has no header, which Matroska needs before the first packet.
        is_headless = codec.codec.canonical_name == "aac" and not codec.extradata and container is not TRANSPORT
        self._is_copied = container.holds(codec.codec.canonical_name) and not is_headless
        if self._is_copied:
            self._stream = file.add_stream_from_template(source, opaque=True)
        else:
            layout = LAYOUTS.get(codec.layout.nb_channels, "stereo")
            self._stream = file.add_stream("aac", 48000, {"b": "256k"}, layout=layout)
        if source.language:
            self._stream.metadata["language"] = source.language

    def convert(self, packet: av.Packet) -> list[av.Packet]:
        assert packet.pts is not None and packet.time_base is not None
        if (time_s := _time_s(packet)) <= self._last_s:  # it overlaps, after a jump of the clock
            return []
        self._last_s = time_s
        packet.pts = packet.dts = packet.pts - round(self._zero_s / float(packet.time_base))
        if self._is_copied:
            packet.stream = self._stream
            return [packet]
        with suppress(av.InvalidDataError):
            return [coded for frame in packet.decode() for coded in self._stream.encode(frame)]
        return []

    def finish(self) -> list[av.Packet]:
        return [] if self._is_copied else self._stream.encode(None)


class Muxer:
    """Takes the picture from one thread, and the sound from any."""

    def __init__(self, clip: Clip, name: Path, outlet: Outlet, source: InputContainer | None) -> None:
        container, encoding = stream_encoding(clip, name)
        self._clip, self._lock = clip, Lock()
        self.clock = Clock(clip, container, max(clip.start_s, clip.times[0]))
        options = PROMPT | MUXER_OPTIONS[container.muxer]
        self.file = av.open(outlet, "w", container.muxer, container_options=options)  # type: ignore[call-overload]
        self._encoder = Encoder(clip, container, encoding, self.file, self.clock)
        self._encoder.stream.codec_context.thread_type = "SLICE"  # threads that take a frame each would hold them back
        carried = {track.stream for track in clip.tracks if track.kind == "audio"}
        self.sounds = [stream for stream in source.streams.audio if stream.index in carried] if source else []
        zero_s = clip.origin_s + self.clock.start_s
        self._tracks = {stream.index: SoundTrack(stream, self.file, container, zero_s) for stream in self.sounds}
        self.file.start_encoding()
        lost = [track_name(track) for track in clip.tracks if track.kind != "audio"]
        lost += ["transparency"] if clip.coding.alpha and not encoding.alpha else []
        lost += ["timecode"] if "timecode" in clip.picture_tags else []
        warn_of_losses(name, [*lost, *losses(replace(clip, tracks=()), container, encoding)])

    def add_frame(self, frame: Frame | None) -> None:
        self._mux(self._encoder.encode(frame))

    def add_sound(self, packet: av.Packet) -> None:
        clip, track = self._clip, self._tracks.get(packet.stream_index)
        if track and packet.pts is not None and clip.start_s <= _time_s(packet) - clip.origin_s < clip.end_s:
            self._mux(track.convert(packet))

    def finish(self) -> None:
        self.add_frame(None)
        self._mux([packet for track in self._tracks.values() for packet in track.finish()])
        self.file.close()

    def _mux(self, packets: list[av.Packet]) -> None:
        with self._lock:
            self.file.mux(packets)


@contextmanager
def write_stream(clip: Clip, file: BinaryIO) -> Iterator[WriteFrame]:
    """Yields a function that takes the new frames of `clip` in order. It waits while the reader of `file` does."""
    name = name_of(file)
    with ExitStack() as stack:
        source: InputContainer | None
        if isinstance(clip, Stream):
            source = clip.feed.container
        else:
            source = stack.enter_context(open_container(clip.path)) if clip.container else None
        outlet = Outlet(file)
        with as_file_error(name, UNWRITABLE):
            stack.callback(outlet.stop)
            muxer = Muxer(clip, name, outlet, source)
        stack.callback(_abandon, muxer.file)
        if isinstance(clip, Stream):
            clip.feed.listen(as_file_error(name, UNWRITABLE)(muxer.add_sound))
        keep_up = _sound_follower(clip, None if isinstance(clip, Stream) else source, muxer)

        def write(frame: Frame) -> None:
            keep_up(frame.time_s)
            muxer.add_frame(frame)

        def submit(frame: Frame) -> None:
            outlet.drain()
            write_later(frame)

        with write_behind(as_file_error(name, UNWRITABLE)(write)) as write_later:
            yield submit
        if muxer.clock.last_tick < 0:
            raise FileError(clip.path, "gave no frames")
        with as_file_error(name, UNWRITABLE):
            keep_up(clip.end_s)
            muxer.finish()
        outlet.drain(0)


def _sound_follower(clip: Clip, source: InputContainer | None, muxer: Muxer) -> Callable[[float], None]:
    """For a file: a function that passes its sound on, up to just after a time."""
    packets = source.demux(*muxer.sounds) if source and muxer.sounds else iter(())
    reached_s = -math.inf

    def keep_up(time_s: float) -> None:
        nonlocal reached_s
        while reached_s <= time_s and (packet := next(packets, None)) is not None:
            if packet.pts is not None and not packet.is_corrupt:
                reached_s = _time_s(packet) - clip.origin_s
                muxer.add_sound(packet)

    return keep_up


def _time_s(packet: av.Packet) -> float:
    return (packet.pts or 0) * float(packet.time_base or 0)


def _abandon(file: OutputContainer) -> None:
    with suppress(av.FFmpegError):
        file.close()
