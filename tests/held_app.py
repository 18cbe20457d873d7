"""The app, with jobs that a test can hold in mid-run, however fast the machine is. See `Server.holding`."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path

from derain_core import ui

HOLD = Path(os.environ["TMPDIR"], "hold")


def is_held(step):
    with suppress(FileNotFoundError):
        return getattr(step, "step", None) == int(HOLD.read_text()) or isinstance(step, tuple | float)
    return False


def run(self, work, task, *arguments):
    with closing(task(*arguments)) as steps:
        for step in steps:
            yield step
            while is_held(step):
                time.sleep(0.02)


ui.Engine.run = run
ui.launch()
