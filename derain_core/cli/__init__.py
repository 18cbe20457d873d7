"""The `derain` command. It imports nothing heavy until a subcommand runs."""

import argparse
import io
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from derain_core.batch import BatchError
from derain_core.cli import bench, measure, photo, space, ui, video
from derain_core.errors import DerainError
from derain_core.media.file_objects import ClosedPipe
from derain_core.runtime import process
from derain_core.training import command as training

CLOSED_PIPE = 141  # as a shell reports SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page without the tables' λ
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    args = build_parser().parse_args(argv)
    process.tune()
    # Ending by an exception, as on Ctrl-C, lets drafts be deleted and ffmpeg be stopped.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):  # Windows has no hang-up
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with _notices_shown():
            return args.run(args) or 0
    except ClosedPipe:  # quietly, as other filters do when a player is closed
        return CLOSED_PIPE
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
    # Each adds its parser, and sets `run` to a function of the parsed arguments.
    for command in (ui, photo, video, training, measure, bench, space):
        command.register(subparsers)
    return parser
