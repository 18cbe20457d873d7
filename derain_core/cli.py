"""The `derain` command. It imports nothing heavy until a subcommand runs."""

import argparse
import io
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import derain_core
from derain_core import options, process, space
from derain_core.batch import BatchError
from derain_core.errors import DerainError
from derain_core.evaluation import command as evaluation
from derain_core.media.codecs import CODECS, DEFAULT_CRF
from derain_core.training import command as training
from derain_core.video.controls import MAX_STRENGTH


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page without the tables' λ
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    args = build_parser().parse_args(argv)
    process.tune()
    # Ending by an exception, as on Ctrl-C, lets drafts be deleted and ffmpeg be stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with _notices_shown():
            return args.run(args) or 0
    except DerainError as error:
        for fault in [*error.failures, error] if isinstance(error, BatchError) else [error]:
            print(f"derain: {fault}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("derain: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


@contextmanager
def _notices_shown() -> Iterator[None]:
    logger, handler = logging.getLogger("derain_core"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("derain: %(message)s"))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="derain", description="Takes the rain out of photos and clips.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # One line per subcommand. Each adds its parser, and sets `run` to a function of the parsed arguments.
    _register_ui(subparsers)
    _register_photo(subparsers)
    _register_video(subparsers)
    training.register(subparsers)
    evaluation.register(subparsers)
    space.register(subparsers)
    return parser


def _register_ui(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("ui", help="open the web app")
    parser.add_argument("--host", help="address to listen on (default: this machine only)")
    parser.add_argument("--port", type=int, help="default: GRADIO_SERVER_PORT, or the first free one from 7860")
    parser.add_argument("--auth", type=_credentials, metavar="USER:PASSWORD", help="ask visitors to log in")
    options.add_network(parser)
    parser.set_defaults(run=_run_ui)


def _register_photo(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("photo", help="derain a photo or a folder of photos")
    _add_file_options(parser, "a photo or a folder of photos", "a photo, in the format of its suffix, or a folder")
    options.add_photo_settings(parser)
    parser.add_argument("--keep", type=Path, metavar="MASK", help="leave the photo as it is where this is white")
    parser.add_argument("--erase", type=Path, metavar="MASK", help="fill from the surroundings where this is white")
    parser.add_argument("--rain-layer", type=Path, metavar="FILE", help="also write what was removed")
    parser.add_argument("--prior", metavar="ID", help="a diffusers DDPM, by hub id or folder, for --preset paper")
    options.add_network(parser)
    parser.set_defaults(run=_run_photo)


def _register_video(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("video", help="derain a clip, a folder of frames or a folder of clips")
    _add_file_options(
        parser, "a clip, a folder of frames or a folder of clips", "a clip, in the format of its suffix, or a folder"
    )
    parser.add_argument("--keep", type=Path, metavar="MASK", help="leave every frame as it is where this is white")
    strength_help = f"how much is removed, from 0, nothing, to {MAX_STRENGTH:g} (default: 1)"
    parser.add_argument("--strength", type=float, default=argparse.SUPPRESS, metavar="X", help=strength_help)
    parser.add_argument("--report", type=Path, metavar="DIR", help="write motion.csv and the plots here")
    parser.add_argument("--start", type=float, metavar="SECONDS", help="leave out what comes before")
    parser.add_argument("--end", type=float, metavar="SECONDS", help="leave out what comes from here on")
    parser.add_argument("--fps", type=float, default=argparse.SUPPRESS, help="rate of a folder of frames (default: 25)")
    parser.add_argument("--codec", choices=CODECS, help="default: an editor's codec is kept; others go by OUT's suffix")
    parser.add_argument("--crf", type=int, metavar="N", help=f"higher is smaller and worse (default: {DEFAULT_CRF})")
    options.add_network(parser)
    parser.set_defaults(run=_run_video)


def _add_file_options(parser: argparse.ArgumentParser, source_help: str, output_help: str) -> None:
    parser.add_argument("source", type=Path, metavar="IN", help=source_help)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=output_help)  # a Path drops a last slash
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace results that already exist")
    existing.add_argument("--resume", action="store_true", help="skip inputs whose result already exists")


def _credentials(text: str) -> tuple[str, str]:
    user, _, password = text.partition(":")
    if not (user and password):
        raise argparse.ArgumentTypeError("must be USER:PASSWORD")
    return user, password


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """Options are named after the parameters that they set."""
    return {name: value for name, value in vars(args).items() if name not in ("run", *options.SETTINGS)}


def _run_ui(args: argparse.Namespace) -> None:
    from derain_core.ui import launch

    launch(**_options(args))


def _run_photo(args: argparse.Namespace) -> None:
    derain_core.derain_photo(settings=options.photo_settings(args), progress=True, **_options(args))


def _run_video(args: argparse.Namespace) -> None:
    derain_core.derain_video(progress=True, **_options(args))
