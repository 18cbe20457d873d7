"""Runs the command in a process of its own, as a shell would."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
STAND_IN = "import conftest; from derain_core import jobs; jobs.photo_derainer = jobs.video_derainer = lambda *_: net"
INVERTING = f"{STAND_IN}; net = conftest.Inverter()"
# They are ignored if the tests run in the background.
SIGNALS = """import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)"""


def start(prelude, *arguments, **options):
    """Runs the command in a new interpreter, after the code in `prelude`."""
    paths = [str(ROOT), str(ROOT / "tests")]
    code = f"import sys; sys.path[:0] = {paths}\n{prelude}\nfrom derain_core.cli import main; sys.exit(main())"
    usual = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": ROOT, "text": True}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], **usual | options)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
