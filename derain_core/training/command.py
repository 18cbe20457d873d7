"""`derain train`. On a host without the app's libraries: python -m derain_core.training.command train ..."""

import argparse
from pathlib import Path

from derain_core.runtime import options
from derain_core.runtime.resources import PARTS

FOLDERS = {
    "clean": "dry photos",
    "clips": "dry clips: video files or folders of frames",
    "pairs": "rainy and clean pairs, in the Rain100L, Rain800 or NTURain layout",
    "streaks": "ready-made rain layers, white on black",
    "rainy": "photos and clips of real rain, with no clean twin",
}


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("train", help="train or fine-tune one network; run it again to resume")
    parser.add_argument("part", choices=(*PARTS, "fusion"))
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for weights, samples and state")
    for name, content in FOLDERS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=content)
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=_positive, default=10, help="training time in all (default: %(default)s)")
    budget.add_argument(
        "--steps", type=options.count, help="a number of steps instead, which makes a CPU run repeatable"
    )
    parser.add_argument("--start", metavar="WEIGHTS", help="fine-tune these: a folder, a hub repository or 'shipped'")
    parser.add_argument("--rate", type=_positive, default=1e-3, help="peak learning rate (default: %(default)s)")
    parser.add_argument(
        "--perceptual", type=_positive, default=0, metavar="WEIGHT", help="add a VGG loss to the estimator's; try 0.05"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compile", action="store_true", help="use torch.compile: a slower start, then faster steps")
    parser.add_argument("--bfloat16", action="store_true", help="faster on a CPU with AVX-512 BF16 or AMX; else slower")
    options.add_device(parser)
    parser.set_defaults(run=_run)


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above zero")
    return float(text)


def _run(args: argparse.Namespace) -> None:
    from derain_core.training.loop import Plan
    from derain_core.training.run import train_part
    from derain_core.training.scenes import Sources

    sources = Sources(**{name: getattr(args, name) for name in FOLDERS})
    plan = Plan(args.minutes, args.steps, args.rate, args.seed, args.compile, args.bfloat16, args.perceptual)
    train_part(args.part, sources, plan, args.output, args.device, args.start)


if __name__ == "__main__":
    top = argparse.ArgumentParser()
    register(top.add_subparsers(required=True))
    _run(top.parse_args())
