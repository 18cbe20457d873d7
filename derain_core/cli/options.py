"""Command-line options that several subcommands share."""

import argparse
from collections.abc import Collection
from typing import Any

from derain_core.photo.settings import PRESETS, RANGES, SETTING_HELP, PhotoSettings
from derain_core.runtime.options import add_device

SETTINGS = ("preset", *SETTING_HELP)


def add_network(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--weights", metavar="FOLDER_OR_REPO", help="your own checkpoints (default: the shipped ones)")


def add_photo_settings(parser: argparse.ArgumentParser) -> None:
    defaults = PhotoSettings()
    parser.add_argument("--preset", choices=PRESETS, default=defaults.preset, help="method (default: %(default)s)")
    for name, meaning in SETTING_HELP.items():
        default, (low, high) = getattr(defaults, name), RANGES[name]
        parser.add_argument(
            f"--{name}",
            type=type(default),
            default=default,
            metavar="N" if isinstance(default, int) else "X",
            help=f"{meaning}, {low} to {high} (default: %(default)s)",
        )


def photo_settings(args: argparse.Namespace) -> PhotoSettings:
    return PhotoSettings(**{name: getattr(args, name) for name in SETTINGS})


def add_files(parser: argparse.ArgumentParser, source_help: str, output_help: str) -> None:
    parser.add_argument("source", metavar="IN", help=f"{source_help}; - is standard input")
    # Both stay strings: a Path drops a last slash, and makes ./- the same as -.
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=f"{output_help}; - is standard output")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace results that already exist")
    existing.add_argument("--resume", action="store_true", help="skip finished results, and continue a long clip")
    parser.add_argument("--ray", metavar="ADDRESS", help="run on a Ray cluster: local, auto or HOST:PORT")


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Options are named after the parameters that they set."""
    return {name: value for name, value in vars(args).items() if name not in ("run", *SETTINGS)}


def add_choice(
    parser: argparse.ArgumentParser, name: str, choices: Collection[str], default: list[str] | None = None
) -> None:
    shown = " ".join(default or ["all"])
    parser.add_argument(f"--{name}", nargs="+", choices=choices, default=default or choices, help=f"default: {shown}")
