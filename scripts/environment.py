"""The `.venv` that the scripts share. They start on any system's own Python, so they use only its library."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INPUTS = ("constraints.txt", "requirements.txt", "pyproject.toml")


def install(extra: str = "") -> None:
    """Installs Derain at the tested versions, unless that is already done."""
    stamp, inputs = VENV / f"installed-{extra or 'app'}", b"".join((ROOT / name).read_bytes() for name in INPUTS)
    if stamp.exists() and stamp.read_bytes() == inputs:
        return
    if not (VENV / "pyvenv.cfg").exists():
        if sys.version_info < (3, 12):  # noqa: UP036 (macOS comes with 3.9)
            sys.exit(f"Derain needs Python 3.12 or later, and {sys.executable} is {sys.version.split()[0]}")
        venv.create(VENV, symlinks=os.name != "nt", with_pip=True)
    run(PYTHON, "-m", "pip", "install", "-c", "constraints.txt", "--editable", f".[{extra}]" if extra else ".")
    stamp.write_bytes(inputs)


def run(*command: object) -> None:
    """Runs a command in the project's folder. If it fails, it has said why, and the script ends."""
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def hand_over(module: str, *arguments: str) -> None:
    """Ends the script by running a module in `.venv`, which gets its signals and gives its exit status."""
    command = [str(PYTHON), "-m", module, *arguments]
    if os.name == "nt":  # its exec would return to the prompt at once
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)
