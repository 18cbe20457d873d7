"""Starts and stops the web server."""

import signal

import gradio as gr

from derain_core import heap
from derain_core.errors import DerainError
from derain_core.resources import shipped
from derain_core.ui.engine import Engine
from derain_core.ui.page import STATIC, THEME, build_page
from derain_core.ui.scratch import scratch_folder
from derain_core.ui.shutdown import end_jobs

QUEUE_LENGTH = 32


def serve(
    engine: Engine, host: str | None = None, port: int | None = None, auth: tuple[str, str] | None = None
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Gradio shuts down in order only on Ctrl-C
    heap.share_with_threads()  # the networks run in Gradio's workers
    gr.set_static_paths([shipped("assets")])
    with scratch_folder():
        page = build_page(engine).queue(max_size=QUEUE_LENGTH, api_open=False)
        try:
            page.launch(
                server_name=host,
                server_port=port,
                auth=auth,
                share=False,
                max_file_size=engine.upload_limit_mb * 2**20,
                enable_monitoring=False,
                run_history=False,
                ssr_mode=False,
                footer_links=["api"],
                theme=THEME,
                css_paths=STATIC / "page.css",
                head=f"<script>{(STATIC / 'page.js').read_text(encoding='utf-8')}</script>",
                favicon_path=STATIC / "icon.svg",
            )
        except OSError as error:
            raise DerainError(f"cannot listen there; choose another --host or --port ({error})") from error
        finally:
            end_jobs()
