"""`derain photo`."""

import argparse
from pathlib import Path

import derain_core
from derain_core.cli import options


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("photo", help="derain a photo or a folder of photos")
    options.add_files(parser, "a photo or a folder of photos", "a photo, in the format of its suffix, or a folder")
    options.add_photo_settings(parser)
    parser.add_argument("--keep", type=Path, metavar="MASK", help="leave the photo as it is where this is white")
    parser.add_argument("--erase", type=Path, metavar="MASK", help="fill from the surroundings where this is white")
    parser.add_argument("--rain-layer", metavar="FILE", help="also write what was removed")
    parser.add_argument("--prior", metavar="ID", help="a diffusers DDPM, by hub id or folder, for --preset paper")
    options.add_network(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    derain_core.derain_photo(settings=options.photo_settings(args), progress=True, **options.keywords(args))
