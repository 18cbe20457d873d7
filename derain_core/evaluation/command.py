"""The options of the measuring commands."""

import argparse
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from derain_core.evaluation.scores import METRICS
from derain_core.photo.settings import PRESETS, PhotoSettings

if TYPE_CHECKING:
    from derain_core.evaluation.sets import PictureSet


def register(subparsers: argparse._SubParsersAction) -> None:
    _register_eval(subparsers)


def _register_eval(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("eval", help="score the results on sets of photos or on clips")
    _add_set_options(parser, list(METRICS))
    parser.add_argument("--video", action="store_true", help="each folder of pictures and each video file is a clip")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="folder for the table, CSV and contact sheet")
    parser.add_argument("--overwrite", action="store_true", help="replace those files if they exist")
    _add_photo_settings(parser)
    parser.set_defaults(run=_run_eval)


def _add_set_options(parser: argparse.ArgumentParser, metrics: list[str]) -> None:
    parser.add_argument("folders", type=Path, nargs="*", metavar="DIR", help="rainy pictures, with clean twins or not")
    for name, content in (("dry", "pictures that should not change"), ("side-by-side", "clean | rainy, as in Rain800")):
        parser.add_argument(f"--{name}", type=Path, nargs="+", action="extend", default=[], metavar="DIR", help=content)
    parser.add_argument("--limit", type=_count, metavar="N", help="at most this many pictures of each set")
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=metrics, help=f"default: {' '.join(metrics)}")
    _add_network_options(parser)


def _add_network_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="as for derain photo")
    parser.add_argument("--weights", metavar="FOLDER_OR_REPO", help="as for derain photo")


def _add_photo_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings, as for derain photo")
    for name, default in asdict(PhotoSettings()).items():
        choices = PRESETS if name == "preset" else None
        group.add_argument(
            f"--{name}", type=type(default), choices=choices, default=default, help="default: %(default)s"
        )


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _settings(args: argparse.Namespace) -> PhotoSettings:
    return PhotoSettings(**{field.name: getattr(args, field.name) for field in fields(PhotoSettings)})


def _sets(args: argparse.Namespace) -> list["PictureSet"]:
    from derain_core.evaluation.sets import find_sets

    return find_sets(args.folders, args.dry, args.side_by_side, args.video, args.limit)


def _run_eval(args: argparse.Namespace) -> None:
    sets, settings = _sets(args), _settings(args)  # bad input is refused before torch is imported
    from derain_core.evaluation.quality import evaluate

    options = {name: getattr(args, name) for name in ("metrics", "device", "weights", "overwrite")}
    print(evaluate(sets, args.output, settings, **options))
