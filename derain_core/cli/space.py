"""`derain space`: assembles a Hugging Face Space's folder, and uploads it."""

import argparse
import shutil
from http import HTTPStatus
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from derain_core.errors import DerainError
from derain_core.media.atomic import atomic_output, is_taken
from derain_core.media.faults import FileError
from derain_core.runtime.resources import PARTS, shipped

PACKAGE = Path(__file__).resolve().parents[1]
HARDWARE = {"cpu": "cpu-basic", "zerogpu": "zero-a10g"}  # the hub's names for them
PYTHON = "3.12"  # the newest that ZeroGPU has
ZEROGPU_PINS = {"torch": "2.13.0", "torchvision": "0.28.0"}  # it patches torch, so it lists the versions that it takes
# The hub installs gradio[mcp] beside our list, and that extra takes only an older pydantic.
LEFT_TO_THE_HUB = ("pydantic", "pydantic-core")
# Only these leave the machine: no caches, no training state, nothing else that lies about in a checkout.
CONTENTS = {
    "derain_core": ["**/*.py", "ui/static/*"],
    "checkpoints": [f"{kind}.safetensors" for kind in PARTS],
    "assets": ["*.jpg", "*.mp4", "*.webp", "README.md"],
}
APP = "from derain_core.ui.hosted import launch\n\nlaunch()\n"
README = """\
---
title: Derain
emoji: ☔
colorFrom: blue
colorTo: gray
sdk: gradio
sdk_version: {gradio}
python_version: "{python}"
app_file: app.py
short_description: Takes the rain out of photos and clips
---

Takes the rain out of photos, by CLIP-guided diffusion, and out of clips, by a Lie-biased transformer.
This folder was assembled by `derain space`. The rain in the examples is synthetic: see `assets/README.md`.
"""


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("space", help="put the web app on a Hugging Face Space")
    parser.add_argument("repository", nargs="?", metavar="USER/NAME", help="the Space to create or update")
    parser.add_argument("--dry-run", action="store_true", help="only assemble the folder, and print where it is")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="a new folder to assemble in, which is kept")
    parser.add_argument("--hardware", choices=HARDWARE, default="cpu", help="default: cpu; free accounts need zerogpu")
    parser.add_argument("--public", action="store_true", help="make a new Space public (default: private)")
    parser.set_defaults(run=_run)


def assemble(folder: Path, hardware: str = "cpu") -> None:
    if is_taken(folder):
        raise FileError(folder, "must be a new or empty folder")
    with atomic_output(folder, folder=True) as draft:
        for name, patterns in CONTENTS.items():
            source = PACKAGE if name == PACKAGE.name else shipped(name)
            for file in (file for pattern in patterns for file in source.glob(pattern)):
                target = draft / name / file.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        pins = _pins(hardware)
        requirements = [*(f"{name}=={version}" for name, version in pins), "spaces"]  # whose version the hub sets
        (draft / "requirements.txt").write_text("\n".join(requirements) + "\n", encoding="utf-8")
        (draft / "README.md").write_text(README.format(gradio=dict(pins)["gradio"], python=PYTHON), encoding="utf-8")
        (draft / "app.py").write_text(APP, encoding="utf-8")


def upload(folder: Path, repository: str, hardware: str = "cpu", public: bool = False) -> str:
    """Returns the Space's address. One that exists keeps its hardware and its visibility."""
    from huggingface_hub import HfApi, SpaceHardware

    hub = HfApi()
    try:
        space = hub.create_repo(
            repository,
            repo_type="space",
            space_sdk="gradio",
            space_hardware=SpaceHardware(HARDWARE[hardware]),
            private=not public,
            exist_ok=True,
        )
        hub.upload_folder(
            repo_id=space.repo_id,
            repo_type="space",
            folder_path=folder,
            allow_patterns=[*(f"{name}/*" for name in CONTENTS), "app.py", "README.md", "requirements.txt"],
            delete_patterns="derain_core/*",  # modules that an earlier version had
            commit_message="Update Derain",
        )
    except Exception as error:  # the hub's client raises many unrelated types
        cause = " ".join(str(error).split())
        raise DerainError(f"{repository}: could not upload; {_advice(error, hardware)} ({cause})") from error
    return str(space)


def _advice(error: Exception, hardware: str) -> str:
    from huggingface_hub.errors import HfHubHTTPError, LocalTokenNotFoundError

    status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
    if status == HTTPStatus.PAYMENT_REQUIRED and hardware == "cpu":
        return "a CPU Space needs a paid plan, and a free account may use only --hardware zerogpu"
    if status == HTTPStatus.PAYMENT_REQUIRED:
        return "the account's plan allows no more; a free one may host two ZeroGPU Spaces once verified and 30 days old"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) or isinstance(error, LocalTokenNotFoundError):
        return "`hf auth login` sets a write token"
    return "check the name and the network"


def _pins(hardware: str) -> list[tuple[str, str]]:
    """The app's packages and their tested versions. The hub reads one file, so that cannot refer to the constraints."""
    _, *lines = shipped("constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = (line.partition("==") for line in takewhile(lambda line: not line.startswith("#"), lines))
    changes = ZEROGPU_PINS if hardware == "zerogpu" else {}
    return [(name, changes.get(name, version)) for name, _, version in pins if name not in LEFT_TO_THE_HUB]


def _run(args: argparse.Namespace) -> None:
    if args.dry_run:
        folder = args.output or Path(mkdtemp(prefix="derain-space-"))
        assemble(folder, args.hardware)
        print(folder)
        return
    if args.repository is None:
        raise DerainError("name the Space as USER/NAME, or pass --dry-run")
    with TemporaryDirectory(prefix="derain-space-") as temporary:
        folder = args.output or Path(temporary)
        assemble(folder, args.hardware)
        print(upload(folder, args.repository, args.hardware, args.public))
