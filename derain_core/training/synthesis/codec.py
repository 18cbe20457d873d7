"""Real compression between frames, which smears a drop into the frames after it. Clips are T×H×W×3 uint8."""

import io

import numpy as np


def through_h264(clip: np.ndarray, crf: int) -> np.ndarray:
    import av  # only now: the other networks train on hosts that lack it

    with av.open(file := io.BytesIO(), "w", format="h264") as container:
        stream = container.add_stream("libx264", 30, {"crf": str(crf), "preset": "faster", "threads": "1"})
        stream.cctx.height, stream.cctx.width = clip.shape[1:3]  # type: ignore[attr-defined]
        for frame in (*(av.VideoFrame.from_ndarray(pixels, "rgb24") for pixels in clip), None):
            container.mux(stream.encode(frame))  # type: ignore[attr-defined]
    with av.open(io.BytesIO(file.getvalue()), "r", format="h264") as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
