"""`derain video`."""

import argparse
from pathlib import Path

import derain_core
from derain_core.cli import options
from derain_core.media.codecs import CODECS, DEFAULT_CRF
from derain_core.video.controls import MAX_STRENGTH


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("video", help="derain a clip, a folder of frames or a folder of clips")
    options.add_files(
        parser, "a clip, a folder of frames or a folder of clips", "a clip, in the format of its suffix, or a folder"
    )
    parser.add_argument("--keep", type=Path, metavar="MASK", help="leave every frame as it is where this is white")
    strength_help = f"how much is removed, from 0, nothing, to {MAX_STRENGTH:g} (default: 1)"
    parser.add_argument("--strength", type=float, default=argparse.SUPPRESS, metavar="X", help=strength_help)
    parser.add_argument("--report", metavar="DIR", help="write motion.csv and the plots here")
    parser.add_argument("--start", type=float, metavar="SECONDS", help="leave out what comes before")
    parser.add_argument("--end", type=float, metavar="SECONDS", help="leave out what comes from here on")
    parser.add_argument("--fps", type=float, default=argparse.SUPPRESS, help="rate of a folder of frames (default: 25)")
    parser.add_argument("--codec", choices=CODECS, help="default: an editor's codec is kept; others go by OUT's suffix")
    parser.add_argument("--crf", type=int, metavar="N", help=f"higher is smaller and worse (default: {DEFAULT_CRF})")
    options.add_network(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    derain_core.derain_video(progress=True, **options.keywords(args))
