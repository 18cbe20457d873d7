"""A video stream's packets that can be played, and their frames with times."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from derain_core.media.containers import INDEXED
from derain_core.media.faults import FileError
from derain_core.media.ffmpeg import container_name

type Packet = av.Packet[av.VideoStream]
DAMAGED = "is damaged or cut short"
VPX_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own pass over the alpha
MAX_STEP_BACK_S = 1
PROGRESSIVE = 1  # the higher field orders are interlaced


def packets(container: InputContainer, stream: av.VideoStream) -> Iterator[tuple[Packet, bool]]:
    """Each packet, and whether it is the last."""
    found = (packet for packet in container.demux(stream) if packet.size)
    whole = found if container_name(container) in INDEXED else dropwhile(lambda p: not p.is_keyframe, found)
    for packet, following in pairwise(chain(whole, [None])):  # a broadcast or a split recording may start midway
        assert packet is not None
        yield packet, following is None


def packets_from(container: InputContainer, stream: av.VideoStream, tick: int) -> Iterator[tuple[Packet, bool]]:
    """From the last keyframe before `tick`. Without an index, that still saves decoding all that comes before."""
    found = packets(container, stream)
    held: list[tuple[Packet, bool]] = []
    for packet, is_last in found:
        is_there = packet.pts is None or packet.pts > tick
        if packet.is_keyframe and not is_there:
            held.clear()
        held.append((packet, is_last))
        if is_there:
            break
    return chain(held, found)


def scan(
    path: Path, container: InputContainer, stream: av.VideoStream, step: int, drop_last: bool
) -> tuple[np.ndarray, bool]:
    """The frames' ticks and the end's, as headers may lack the count. Also, whether the last packet was cut off.

    `step` is the length of a frame that states none.
    """
    ticks: list[int] = []
    ragged, expected, end, back = False, 0, -math.inf, MAX_STEP_BACK_S / float(stream.time_base or 1)
    name, previous = container_name(container), -math.inf
    half_done = False  # the packet before held only the first field of its frame
    for packet, is_last in packets(container, stream):
        if packet.is_corrupt and not is_last:
            raise FileError(path, DAMAGED)
        if name not in INDEXED and packet.dts is not None and packet.dts < previous - back:
            raise FileError(path, "joins recordings whose clocks overlap; ffmpeg -i IN -c copy OUT.mkv gives them one")
        ragged = is_last and (drop_last or packet.is_corrupt)
        previous = previous if packet.dts is None else packet.dts
        if ragged or packet.is_discard:
            continue
        if not half_done:
            stamp = packet.dts if packet.pts is None or name == "avi" else packet.pts
            ticks.append(expected if stamp is None else stamp)
            expected = ticks[-1]
        half_done = not half_done and _is_field(stream, packet.duration)
        expected += packet.duration or step
        end = max(end, expected)
    if not ticks:
        raise FileError(path, DAMAGED)
    return np.array([*sorted(ticks), end]), ragged


def decode(
    container: InputContainer,
    stream: av.VideoStream,
    step: int,
    drop_last: bool = False,
    found: Iterator[tuple[Packet, bool]] | None = None,
    on_damage: Callable[[], None] | None = None,
) -> Iterator[tuple[int, av.VideoFrame, bool]]:
    """Frames with ticks that always rise, though recorders repeat some and omit others.

    The third value says that the last packet has been decoded, so that damage is only the file breaking off.
    `found` stands in for `packets`. With `on_damage`, a packet that cannot be decoded calls that and is passed over.
    """
    decoder, is_avi = _decoder(stream), container_name(container) == "avi"
    # An AVI times only its packets. A frame takes the oldest time still inside the decoder.
    slots: deque[int | None] = deque(maxlen=stream.codec_context.reorder_depth + 1)
    earliest, expected = -math.inf, 0
    for packet, is_last in chain(found or packets(container, stream), [(None, True)]):
        if packet is not None and is_last and drop_last:
            continue
        if packet is not None and is_avi:
            slots.append(packet.dts)
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            if on_damage is None:
                raise
            on_damage()
            continue
        for frame in frames:
            if _is_field(stream, frame.duration):
                frame.duration *= 2
            stamp = slots.popleft() if slots else frame.best_effort_timestamp
            tick = int(max(expected if stamp is None else stamp, earliest))
            earliest, expected = tick + 1, tick + (frame.duration or step)
            yield tick, frame, is_last


def _is_field(stream: av.VideoStream, duration: int | None) -> bool:
    """Interlaced H.264, as in AVCHD, may have a packet for each field."""
    context = stream.codec_context
    if not (duration and context.name == "h264" and context.field_order > PROGRESSIVE and context.framerate):
        return False
    return duration * float(stream.time_base or 1) * float(context.framerate) < 0.75


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    own = stream.codec_context
    if own.name not in VPX_DECODERS or not any(key.lower() == "alpha_mode" for key in stream.metadata):
        return own
    decoder = av.CodecContext.create(VPX_DECODERS[own.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.color_primaries, decoder.color_trc = own.color_primaries, own.color_trc
    return decoder
