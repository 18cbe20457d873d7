"""`derain eval` and `derain tables`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from derain_core.cli import options
from derain_core.evaluation.scores import METRICS, USUAL
from derain_core.runtime.options import count
from derain_core.training.command import FOLDERS

if TYPE_CHECKING:
    from derain_core.datasets.sets import PictureSet

VIDEO_MATERIAL = ("clean", "clips", "pairs", "streaks")


def register(subparsers: argparse._SubParsersAction) -> None:
    _register_eval(subparsers)
    papers = subparsers.add_parser("tables", help="regenerate the papers' ablations").add_subparsers(required=True)
    _register_photo_tables(papers)
    _register_video_tables(papers)


def _register_eval(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("eval", help="score the results on sets of photos or on clips")
    _add_set_options(parser, USUAL)
    parser.add_argument("--video", action="store_true", help="each folder of pictures and each video file is a clip")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="folder for the table, CSV and contact sheet")
    parser.add_argument("--overwrite", action="store_true", help="replace those files if they exist")
    options.add_photo_settings(parser)
    parser.set_defaults(run=_run_eval)


def _register_photo_tables(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("photo", help="UPID-EDM's Tables 3, 4, 6 and 7, and the prompts' accuracy")
    _add_set_options(parser, ["psnr", "lpips", "clipiqa", "change"])
    options.add_choice(parser, "tables", ["3", "4", "6", "7", "accuracy"])
    options.add_photo_settings(parser)
    parser.set_defaults(run=_run_photo_tables, video=False)


def _register_video_tables(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("video", help="DeLiVR's Table 2 and rotation study, and the angles' accuracy")
    _add_set_options(parser, ["psnr", "ssim", "flicker"])
    options.add_choice(parser, "tables", ["2", "rotation", "angles"])
    group = parser.add_argument_group("training the variants; finished runs are reused")
    group.add_argument("--runs", type=Path, default=Path("runs"), metavar="DIR", help="default: %(default)s")
    group.add_argument("--steps", type=count, default=2000, metavar="N", help="of each (default: %(default)s)")
    for name in VIDEO_MATERIAL:
        group.add_argument(f"--{name}", type=Path, metavar="DIR", help=FOLDERS[name])
    parser.set_defaults(run=_run_video_tables, video=True)


def _add_set_options(parser: argparse.ArgumentParser, metrics: list[str]) -> None:
    parser.add_argument("folders", type=Path, nargs="*", metavar="DIR", help="rainy pictures, with clean twins or not")
    for name, content in (("dry", "pictures that should not change"), ("side-by-side", "clean | rainy, as in Rain800")):
        parser.add_argument(f"--{name}", type=Path, nargs="+", action="extend", default=[], metavar="DIR", help=content)
    parser.add_argument("--limit", type=count, metavar="N", help="at most this many pictures of each set")
    options.add_choice(parser, "metrics", METRICS, metrics)
    options.add_network(parser)


def _sets(args: argparse.Namespace) -> list["PictureSet"]:
    from derain_core.datasets.sets import find_sets

    return find_sets(args.folders, args.dry, args.side_by_side, args.video, args.limit)


def _run_eval(args: argparse.Namespace) -> None:
    sets, settings = _sets(args), options.photo_settings(args)  # bad input is refused before torch is imported
    from derain_core.evaluation.quality import evaluate

    chosen = {name: getattr(args, name) for name in ("metrics", "device", "weights", "overwrite")}
    print(evaluate(sets, args.output, settings, **chosen))


def _run_photo_tables(args: argparse.Namespace) -> None:
    sets, settings = _sets(args), options.photo_settings(args)
    from derain_core.evaluation.photo_tables import photo_tables

    for table in photo_tables(sets, settings, args.tables, args.metrics, args.device, args.weights):
        print(table, end="\n\n", flush=True)


def _run_video_tables(args: argparse.Namespace) -> None:
    clips = _sets(args)
    from derain_core.evaluation.video_tables import video_tables
    from derain_core.training.scenes import Sources

    training = Sources(**{name: getattr(args, name) for name in VIDEO_MATERIAL}), args.steps, args.runs
    for table in video_tables(clips, args.tables, args.metrics, *training, args.device, args.weights):
        print(table, end="\n\n", flush=True)
