"""A program that runs the code in its argument, and prints which process-wide settings that changed."""

import ctypes
import json
import logging
import os
import platform
import random
import signal
import sys
import warnings

# What these libraries do when they are imported is their own affair.
import av.logging
import cv2
import huggingface_hub.file_download  # noqa: F401
import matplotlib.figure
import numpy as np
import torch
from PIL import Image


def maps_large_blocks():
    """Whether glibc still gives a large block a mapping of its own, which has a header of two words."""
    if platform.libc_ver()[0] != "glibc":
        return None
    blocks = [np.empty(2**29, np.uint8) for _ in range(2)]  # one in the heap may lie at that offset by chance
    return all(block.ctypes.data % os.sysconf("SC_PAGE_SIZE") == 2 * ctypes.sizeof(ctypes.c_size_t) for block in blocks)


def settings():
    Image.init()
    return {
        "environment": dict(os.environ),
        "allocator": maps_large_blocks(),
        "pixel limit": Image.MAX_IMAGE_PIXELS,
        "Pillow's formats": sorted(Image.OPEN),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers), av.logging.get_level()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "torch's modes": (torch.is_grad_enabled(), torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark),
        "torch's random numbers": torch.get_rng_state().tolist(),
        "other random numbers": (random.getstate(), np.random.get_state()[1].tolist()),
        "Matplotlib's style": repr(matplotlib.rcParams),
    }


before = settings()
exec(sys.argv[1])
print(json.dumps([name for name, value in settings().items() if value != before[name]]))
