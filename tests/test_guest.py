"""The Python API leaves its host's process as it found it. The command tunes its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from media_files import make_clip, picture

from derain_core.media.photo import Photo
from derain_core.media.photo_writer import write_photo

HOST = Path(__file__).with_name("host.py")


def changes(code, folder):
    # Earlier tests have run the command in this process.
    tuning = ("GOMP_SPINCOUNT", "SVT_LOG", "MALLOC_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(tuning)}
    environment["PYTHONPATH"] = str(HOST.parent.parent)
    command = [sys.executable, HOST, code]
    return json.loads(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def test_importing_and_calling_the_api_changes_nothing(tmp_path):
    write_photo(Photo(picture()), tmp_path / "in.heic")
    make_clip(tmp_path / "in.mp4", "-frames:v 3")
    code = """
from derain_core import PhotoSettings
from derain_core import derain_photo
from derain_core import derain_video
derain_photo("in.heic", "out.heic", PhotoSettings(steps=1))
derain_video("in.mp4", "out.mp4", report="report")
from derain_core import derain_frames
from derain_core.jobs import segments
segments.LONGEST = 2
derain_video("in.mp4", "long.mp4")
derain_video("in.mp4", open("out.ts", "wb"))
list(derain_frames(np.zeros((2, 32, 32, 3), np.uint8)))"""
    assert changes(code, tmp_path) == []


def test_the_command_tunes_its_process(tmp_path):
    tuned = changes("from derain_core.cli import main; main(['photo', 'none.png', '-o', 'out.png'])", tmp_path)
    allocator = ["allocator"] if sys.platform == "linux" else []
    assert set(tuned) >= {"environment", "pixel limit", "warnings", *allocator}
