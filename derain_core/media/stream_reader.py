"""Reads a clip as it comes: from a pipe, perhaps from the middle of a broadcast, and perhaps for ever."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path
from typing import BinaryIO, Self, cast

import av
import numpy as np

from derain_core.errors import DerainError
from derain_core.media.clip import Clip, Frame
from derain_core.media.clip_reader import description, frame_maker, frame_step, picture_stream, timing
from derain_core.media.faults import FileError, as_file_error, warn
from derain_core.media.ffmpeg import INPUT_GUARD, container_name
from derain_core.media.file_objects import name_of
from derain_core.media.frame_folder import frame_rate
from derain_core.media.overlap import read_ahead
from derain_core.media.packets import DAMAGED, Packet, decode
from derain_core.media.pipes import Inlet

UNKNOWN = "is not an MPEG-TS, Matroska or other known stream"
QUICK_START = {"fpsprobesize": "6"}  # frames from which the nominal rate is guessed; FFmpeg would wait for 20 or more
RAW_START = b"\0\0\0\1"  # of H.264 and HEVC with no container
MOST_BACK_S, MOST_AHEAD_S = 0.5, 10  # beyond which a clock has been reset
SOUND_LAG_S = 1  # by which sound may come after its picture
EARLY_PACKETS = 500  # of the other tracks, that are kept from before the first frame


class Timeline:
    """Takes the jumps out of a stream's clock, as when its camera restarts, or when MPEG-TS wraps after 26 hours."""

    def __init__(self, most_ahead_s: float) -> None:
        self._most_ahead_s, self._latest_s = most_ahead_s, 0.0
        self._tracks: dict[int, tuple[float, float]] = {}  # each one's offset, and when its next packet is due

    def place(self, packet: av.Packet) -> None:
        if packet.dts is None or packet.time_base is None:
            return
        tick_s = float(packet.time_base)
        time_s = packet.dts * tick_s
        offset_s, due_s = self._tracks.get(packet.stream_index, (self._latest_s, time_s + self._latest_s))
        # Taking the offset of the track that jumped first keeps the two in step.
        fitting = (s for s in (offset_s, self._latest_s) if -MOST_BACK_S <= time_s + s - due_s <= self._most_ahead_s)
        if (chosen_s := next(fitting, due_s - time_s)) != offset_s:
            self._latest_s = chosen_s
        self._tracks[packet.stream_index] = chosen_s, time_s + chosen_s + (packet.duration or 0) * tick_s
        packet.dts += round(chosen_s / tick_s)
        if packet.pts is not None:
            packet.pts += round(chosen_s / tick_s)


class Feed:
    """An open stream, which is read once."""

    def __init__(self, inlet: Inlet, name: Path, rate: Fraction) -> None:
        self.inlet, self._name, self._is_damaged = inlet, name, False
        if not inlet.peek():
            raise FileError(name, "is empty")
        options = INPUT_GUARD | QUICK_START | ({"framerate": str(rate)} if inlet.peek().startswith(RAW_START) else {})
        try:
            self.container = av.open(inlet, "r", container_options=options)  # type: ignore[call-overload]
        except av.FFmpegError:
            raise FileError(name, UNKNOWN) from None
        self.stream = picture_stream(name, self.container)
        self.rate, self.time_base = timing(self.stream, rate)
        self._early: deque[av.Packet] = deque(maxlen=EARLY_PACKETS)
        self._carry: Callable[[av.Packet], None] = self._early.append
        found = ((packet, False) for packet in dropwhile(lambda packet: not packet.is_keyframe, self._packets()))
        step = frame_step(self.rate, self.time_base)
        self.frames = decode(self.container, self.stream, step, found=found, on_damage=self.note_damage)

    def first_frame(self) -> tuple[int, av.VideoFrame, bool]:
        with suppress(av.FFmpegError, StopIteration):
            return next(self.frames)
        is_mp4 = container_name(self.container) == "mov"
        raise FileError(self._name, "is an MP4 with its index at its end; give its name" if is_mp4 else DAMAGED)

    def listen(self, carry: Callable[[av.Packet], None]) -> None:
        """`carry` gets each packet of sound, in the thread that reads the frames."""
        self._carry = carry
        while self._early:
            carry(self._early.popleft())

    def note_damage(self) -> None:
        if not self._is_damaged:
            warn(self._name, "has damaged frames, which are patched up or left out")
        self._is_damaged = True

    def _packets(self) -> Iterator[Packet]:
        timeline = Timeline(MOST_AHEAD_S if container_name(self.container) in ("mpegts", "mpeg") else math.inf)
        for packet in self.container.demux(self.stream, *self.container.streams.audio):
            if packet.size:
                timeline.place(packet)
                if packet.stream_index == self.stream.index:
                    yield cast(Packet, packet)
                else:
                    self._carry(packet)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stream(Clip):
    """Its length is not known, so `frame_count` is 0."""

    feed: Feed
    decoded: Iterator[tuple[int, av.VideoFrame, bool]]

    def trimmed(self, start_s: float | None = None, end_s: float | None = None) -> Self:
        clip = replace(self, start_s=start_s or -math.inf, end_s=math.inf if end_s is None else end_s)
        if not max(clip.start_s, 0) < clip.end_s:
            raise FileError(self.path, f"has no frames from {start_s or 0:g} s to {clip.end_s:g} s")
        return clip

    def frames(self) -> Generator[Frame, None, None]:
        return read_ahead(self._decode(), stop=self.feed.inlet.stop)

    def _decode(self) -> Generator[Frame, None, None]:
        make = frame_maker(self)
        with as_file_error(self.path, DAMAGED):
            for tick, frame, _ in self.decoded:
                time_s = float((tick - self.origin) * self.time_base)
                if time_s >= self.end_s + SOUND_LAG_S:
                    return
                if frame.is_corrupt:
                    self.feed.note_damage()
                if self.start_s <= time_s < self.end_s:
                    yield make(frame, time_s)
        if self.feed.inlet.fault:
            raise self.feed.inlet.fault


@contextmanager
def read_stream(file: BinaryIO, fps: float) -> Iterator[Stream]:
    """Waits for the first frame. Time begins with it."""
    rate, inlet = frame_rate(fps), Inlet(file)
    with ThreadPoolExecutor(1, "derain-read") as thread:  # a signal that comes inside FFmpeg's callback is lost
        try:
            clip = thread.submit(_open, inlet, name_of(file), rate).result()
            with clip.feed.container:
                yield clip
        finally:
            inlet.stop()


def _open(inlet: Inlet, name: Path, rate: Fraction) -> Stream:
    try:
        with as_file_error(name, DAMAGED):
            feed = Feed(inlet, name, rate)
            first = feed.first_frame()
            return Stream(
                **description(name, feed.container, feed.stream, first[1]),
                rate=feed.rate,
                time_base=feed.time_base,
                times=np.zeros(1),
                origin=first[0],
                feed=feed,
                decoded=chain([first], feed.frames),
            )
    except DerainError as error:
        raise inlet.fault or error from None
