"""New virtual environments, on any Python that uv or pyenv has."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def pins(file=ROOT / "constraints.txt"):
    """Each package's exact version, or "" if it has none."""
    lines = re.findall(r"^([\w-]+)(?:==(\S+))?", file.read_text(encoding="utf-8"), re.MULTILINE)
    return {name.replace("_", "-"): version for name, version in lines}


def uv(*arguments):
    # pyenv's shims show only the version in use.
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.*/bin")
    path = os.pathsep.join([os.environ["PATH"], *map(str, pyenv)])
    command = [sys.executable, "-m", "uv", *arguments]
    return subprocess.run(command, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, check=True).stdout


def newest_python():
    found = json.loads(uv("python", "list", "cpython", "--only-installed", "--output-format", "json"))
    released = [python for python in found if re.fullmatch(r"[\d.]+", python["version"])]
    return max(released, key=lambda python: tuple(map(int, python["version"].split("."))))["path"]


def new_environment(folder, python, *packages):
    """Returns its interpreter. uv links packages from its cache, so torch is downloaded only once."""
    uv("venv", "--quiet", "--python", python, folder)
    uv("pip", "install", "--quiet", "--python", folder, *packages)
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
