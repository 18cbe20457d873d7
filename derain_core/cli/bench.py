"""`derain bench`."""

import argparse

from derain_core.benchmark.interfaces import INTERFACES, JOBS, USUAL
from derain_core.cli import options
from derain_core.runtime.options import count


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("bench", help="time each job through Python, the command, pipes, Gradio and Ray")
    options.add_choice(parser, "jobs", JOBS)
    options.add_choice(parser, "fronts", INTERFACES, USUAL)
    parser.add_argument("--sizes", nargs="+", default=["small", "large"], help="small, large (default: both) or WxH")
    parser.add_argument("--repeats", type=count, default=3, metavar="N", help="after a warm-up (default: %(default)s)")
    parser.add_argument("--frames", type=count, default=24, metavar="N", help="of a clip (default: %(default)s)")
    options.add_network(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from derain_core.benchmark.run import bench

    print(bench(args.jobs, args.fronts, args.sizes, args.repeats, args.frames, args.device, args.weights))
