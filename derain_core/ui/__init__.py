"""The web app. Only this package imports Gradio."""

from pathlib import Path

from derain_core.runtime import process
from derain_core.ui.engine import Engine
from derain_core.ui.server import serve


def launch(
    host: str | None = None,
    port: int | None = None,
    auth: tuple[str, str] | None = None,
    device: str | None = None,
    weights: str | Path | None = None,
) -> None:
    """Serves the app until it is interrupted. With no `host`, only this machine can reach it."""
    process.tune()
    engine = Engine(device, weights)
    if device or weights:  # a mistyped option is worth the wait for torch: it fails here, not in a visitor's page
        engine.describe()
    serve(engine, host, port, auth)
