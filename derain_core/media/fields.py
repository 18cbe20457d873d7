"""Interlaced frames, whose odd and even rows were taken at different moments."""

import av
from av.filter import Graph

FIELD_ORDERS = {"tff": 2, "bff": 3}  # FFmpeg's AV_FIELD_TT and AV_FIELD_BB


def first_field(frame: av.VideoFrame) -> str:
    """Which comes first, as "tff" for the top or "bff" for the bottom. Empty if the frame is progressive."""
    if not frame.interlaced_frame:
        return ""
    return "tff" if _filtered(frame, "select", "eq(interlace_type,TOPFIRST)") else "bff"


def flagged(frame: av.VideoFrame, order: str) -> av.VideoFrame:
    return _filtered(frame, "setfield", order)[0]


def _filtered(frame: av.VideoFrame, name: str, argument: str) -> list[av.VideoFrame]:
    """PyAV can neither read nor set a frame's field order, but filters can."""
    graph = Graph()
    layout = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
    source = graph.add("buffer", f"{layout}:colorspace={frame.colorspace}:range={frame.color_range}")
    graph.link_nodes(source, graph.add(name, argument), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    try:
        return [graph.vpull()]
    except av.EOFError:
        return []
