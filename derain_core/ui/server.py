"""Starts and stops the web server."""

import signal
from contextlib import ExitStack

import gradio as gr
from fastapi import HTTPException, Request
from fastapi.routing import APIRoute

from derain_core.errors import DerainError
from derain_core.runtime import heap
from derain_core.runtime.resources import shipped
from derain_core.ui.engine import Engine
from derain_core.ui.link import Link
from derain_core.ui.notices import relaying_notices
from derain_core.ui.page import STATIC, THEME, build_page
from derain_core.ui.runner import QUEUE_LENGTH, JobRunner
from derain_core.ui.scratch import scratch_folder

SCRIPTS = ("link.js", "brush.js", "page.js")


def serve(
    engine: Engine, host: str | None = None, port: int | None = None, auth: tuple[str, str] | None = None
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Gradio shuts down in order only on Ctrl-C
    heap.share_with_threads()  # the networks run in the job runner's thread
    gr.set_static_paths([shipped("assets")])
    with scratch_folder(), ExitStack() as stack:
        stack.callback((runner := JobRunner()).close)
        page, links = build_page(engine, runner)
        page.queue(max_size=QUEUE_LENGTH, api_open=False)
        for link in links:
            stack.enter_context(relaying_notices(link.sessions.notify))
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
                head="".join(f"<script>{(STATIC / name).read_text(encoding='utf-8')}</script>" for name in SCRIPTS),
                app_kwargs={"routes": [_versions_route(links)]},
                favicon_path=STATIC / "icon.svg",
            )
        except OSError as error:
            raise DerainError(f"cannot listen there; choose another --host or --port ({error})") from error


def _versions_route(links: list[Link]) -> APIRoute:
    """What pages poll. It tells only a counter, and Gradio would show an error for each poll that fails."""

    async def versions(request: Request) -> dict[str, str]:
        if not await request.app.is_authenticated(request):  # a restart ends every login
            raise HTTPException(401)
        return {link.name: link.version(request.headers.get("derain-key", "")) for link in links}

    return APIRoute("/derain/versions", versions, include_in_schema=False)
