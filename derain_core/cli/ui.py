"""`derain ui`."""

import argparse

from derain_core.cli import options


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("ui", help="open the web app")
    parser.add_argument("--host", help="address to listen on (default: this machine only)")
    parser.add_argument("--port", type=int, help="default: GRADIO_SERVER_PORT, or the first free one from 7860")
    parser.add_argument("--auth", type=_credentials, metavar="USER:PASSWORD", help="ask visitors to log in")
    options.add_network(parser)
    parser.set_defaults(run=_run)


def _credentials(text: str) -> tuple[str, str]:
    user, _, password = text.partition(":")
    if not (user and password):
        raise argparse.ArgumentTypeError("must be USER:PASSWORD")
    return user, password


def _run(args: argparse.Namespace) -> None:
    from derain_core.ui import launch

    launch(**options.keywords(args))
