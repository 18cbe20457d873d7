"""Settings of the whole process. The command and the server own theirs; the Python API is a guest and sets none."""

import os
import warnings

from PIL import Image

from derain_core.media.photo import MAX_PHOTO_PIXELS
from derain_core.runtime import heap


def tune() -> None:
    """Call it before torch is imported."""
    # torch's threads spin between operations. Their default wait is ten times this, which on a busy machine starves
    # the very thread that they wait for.
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder has no other switch for its banner
    heap.keep_freed_memory()
    Image.MAX_IMAGE_PIXELS = MAX_PHOTO_PIXELS // 2  # Pillow warns above this number, and refuses above twice it
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # it warns of the damage that it then raises
