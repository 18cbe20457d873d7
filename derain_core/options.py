"""Command-line options that several subcommands share."""

import argparse

from derain_core.photo.settings import PRESETS, RANGES, PhotoSettings

SETTING_HELP = {
    "lambda1": "push towards removing rain",
    "lambda2": "pull towards the original",
    "ts": "diffusion time at which sampling starts",
    "steps": "sampling steps",
    "seed": "seed of the sampler's noise",
}
SETTINGS = ("preset", *SETTING_HELP)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1, ... or mps, which is untested (default: CUDA if usable)")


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


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)
