"""The public calls. Each checks its input and output before any network is loaded."""

from derain_core.api.frames import derain_frames
from derain_core.api.photo import derain_photo
from derain_core.api.video import derain_video

__all__ = ["derain_frames", "derain_photo", "derain_video"]
