"""Links a tab's components to its sessions. Actions only change a session, and the page is only drawn from it.

static/link.js polls for the session's version, and asks for a drawing when the page's is older.
"""

import hashlib
import html
import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import gradio as gr
from gradio.blocks import Block

from derain_core.ui import widgets
from derain_core.ui.runner import JobRunner
from derain_core.ui.session import Session, Sessions
from derain_core.ui.wording import explain

Drawing = dict[Any, dict[str, Any]]  # properties, by component

PAGE_ONLY: dict[str, Any] = {
    "api_visibility": "private",
    "show_progress": "hidden",
    "trigger_mode": "multiple",
    "queue": False,
}
WITH_KEY = "(key, ...values) => [derain.key, ...values]"
WITH_KEY_AND_TIME = "(key, time, ...values) => [derain.key, performance.timeOrigin + performance.now(), ...values]"
FORGOTTEN = "The server has restarted, or this page was idle for two hours. Its files are gone; drop them again."


@dataclass
class Moved:
    """A control's value. It is sent only when `moves` changes, so that a drawing never undoes what is being typed."""

    value: Any = field(repr=False)
    moves: object


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Moved) else value


class Link[S: Session]:
    def __init__(self, name: str, kind: Callable[[], S], runner: JobRunner, queued: bool) -> None:
        """With `queued`, actions that may order a job go through Gradio's queue, which is slower."""
        self.name, self.sessions, self.runner = name, Sessions(kind), runner
        self._options: dict[str, Any] = PAGE_ONLY | {"queue": queued, "concurrency_limit": None}
        with gr.Column(elem_classes="wiring"):
            self._key, self._message = gr.Textbox(visible=False), gr.Textbox(visible=False)
            self._redraw, self._paint = gr.Button(elem_classes="redraw"), gr.Button(elem_classes="send-strokes")
            self._drawn = gr.HTML()

    def draw_with(self, draw: Callable[[S, set[str]], Drawing], status: gr.HTML, greeting: str) -> None:
        """`draw(session, the kinds of its jobs)`. Only properties that the page does not have yet are sent."""

        def redraw(key: str, message: str) -> dict[Any, Any]:
            session, had = self.sessions.open(key), json.loads(message)
            with session.lock:
                if had.get("session", session.id) != session.id:
                    session.update(refusal=FORGOTTEN)
                version = self.version(key)
                try:
                    drawing = draw(session, self.runner.kinds(session))
                except Exception as error:  # such as a full disk
                    drawing, session.refusal = {}, explain(error)
                drawing[status] = {"value": self._status(session, greeting)}
            has = {"session": session.id}
            updates: dict[Any, Any] = {}
            for index, (component, properties) in enumerate(drawing.items()):
                for name, value in properties.items():
                    place = f"{index}.{name}"
                    has[place] = hashlib.sha256(f"{session.id}{value}".encode()).hexdigest()[:12]
                    if has[place] != had.get(place):
                        updates.setdefault(component, gr.update())[name] = _plain(value)
            receipt = {"version": version, "serial": secrets.token_hex(4), "has": json.dumps(has)}
            attributes = " ".join(f'data-{name}="{html.escape(value)}"' for name, value in receipt.items())
            return updates | {self._drawn: f'<i class="drawn" {attributes}></i>'}

        outputs = [self._drawn, status, *draw(self.sessions.blank(), set())]
        asking = f"() => [derain.key, derain.has('{self.name}')]"
        self._redraw.click(redraw, [self._key, self._message], outputs, js=asking, **PAGE_ONLY)

    def version(self, key: str) -> str:
        """Changes whenever a drawing would."""
        session = self.sessions.poll(key)
        return f"{session.version}-{self.runner.ahead_of(session)}" if session else "none"

    def on(self, trigger: Callable, action: Callable[..., None], inputs: Sequence[Block] = ()) -> None:
        """Calls `action(session, *inputs)`. Values come as typed: Gradio's own checks would fail without a word."""

        def act(key: str, time: float, *values: Any) -> None:
            self._act(key, lambda session: action(session, *session.newest(inputs, values, time)))

        trigger(act, [self._key, self._message, *inputs], js=WITH_KEY_AND_TIME, preprocess=False, **self._options)

    def on_select(self, trigger: Callable, action: Callable[..., None], inputs: Sequence[Block] = ()) -> None:
        """Calls `action(session, what was clicked, *inputs)`."""

        def act(key: str, time: float, click: gr.SelectData, *values: Any) -> None:
            self._act(key, lambda session: action(session, click.index, *session.newest(inputs, values, time)))

        trigger(act, [self._key, self._message, *inputs], js=WITH_KEY_AND_TIME, preprocess=False, **self._options)

    def on_strokes(self, action: Callable[[S, list[dict[str, Any]]], None]) -> None:
        def act(key: str, message: str) -> None:
            self._act(key, action, json.loads(message))

        sending = "() => [derain.key, derain.takeStrokes()]"
        self._paint.click(act, [self._key, self._message], js=sending, **PAGE_ONLY)

    def on_upload(self, zone: gr.File, action: Callable[[S, Any], None]) -> None:
        """Empties the zone afterwards, so that the next file can be dropped without clearing the last."""

        def act(key: str, files: Any) -> None:
            self._act(key, action, files)

        zone.upload(act, [self._key, zone], zone, js=WITH_KEY, **self._options)

    def _act(self, key: str, action: Callable[..., None], *values: Any) -> None:
        session, refusal = self.sessions.open(key), ""
        with session.lock:
            try:
                action(session, *values)
            except Exception as error:
                refusal = explain(error)
            session.update(refusal=refusal)

    def _status(self, session: S, greeting: str) -> str:
        text, state, share = session.status
        if ahead := self.runner.ahead_of(session):
            text, state, share = f"Waiting for its turn: {ahead} ahead…", "busy", 0
        return widgets.status(text or greeting, state, share, session.refusal, list(session.notices))
