"""Runs a tab's jobs for each visitor: the latest wish wins, Stop stops, and a status line says what is going on.

A control first records its job, outside the queue and so at once. A job that is already running notices at its next
step that it is no longer wanted, and ends. Then the queue runs whichever job is the latest by that time.
"""

import html
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import wraps
from typing import Any

import gradio as gr
from gradio.blocks import Block
from gradio.events import Dependency

from derain_core.errors import DerainError
from derain_core.ui.scratch import Workspace
from derain_core.ui.shutdown import interruptible
from derain_core.ui.wording import fault

Updates = dict[Any, Any]  # by component
Job = Generator[Updates, None, None]

NETWORK_QUEUE: dict[str, Any] = {"concurrency_id": "networks", "concurrency_limit": 1}
PAGE_ONLY: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "trigger_mode": "always_last"}
PAGE_JOB: dict[str, Any] = PAGE_ONLY | NETWORK_QUEUE | {"show_progress": "full"}


class Visit:
    """What a tab remembers of one visitor. Pixels stay on disk, so an idle visitor costs no memory to speak of."""

    def __init__(self) -> None:
        self.files = Workspace()
        self.orders = 0
        self.wanted: Job | None = None
        self.started: Job | None = None
        self.shown: Updates = {}


class Desk:
    def __init__(self, visit: Visit, greeting: str) -> None:
        self.visit = gr.State(visit)  # each visitor gets a copy
        self.status = gr.HTML(_status("idle", greeting), elem_classes="status-line")
        self.stop_button = gr.Button("Stop", variant="stop", size="md", interactive=False, render=False)
        self._ticket = gr.Number(0, visible="hidden")  # a change to it wakes the queue
        self._outputs: list[Block] = []

    def connect(self, outputs: Sequence[Block]) -> None:
        """Call it once the tab is laid out, with every component that its jobs change."""
        self._outputs = [self.visit, self.status, self.stop_button, self._ticket, *outputs]
        self.stop_button.click(self._stop, self.visit, self._outputs, queue=False, **PAGE_ONLY)
        # One listener for all jobs, so a visitor holds at most one place in the queue however much they fiddle.
        self._ticket.change(
            self._work,
            self.visit,
            self._outputs,
            show_progress_on=self.status,  # the place in the queue, and CLIP's download
            **PAGE_JOB,
        ).failure(self._give_up, self.visit, self._outputs, queue=False, **PAGE_ONLY)

    def offer(self, trigger: Callable, plan: Callable[..., Updates], inputs: Sequence[Block] = ()) -> Dependency:
        """`plan(visit, *inputs)` must be quick. It starts its job by returning what `order` returns."""

        @wraps(plan)  # Gradio reads the signature to see whether to pass the event's data
        def ask(visit: Visit, *values: Any) -> Updates:
            try:
                updates = plan(visit, *values)
            except DerainError as error:
                updates = self._refuse(visit, error)
            return updates | {self.visit: visit}  # Gradio forgets a closed page's state only if it was an output

        return trigger(ask, [self.visit, *inputs], self._outputs, queue=False, **PAGE_ONLY)

    def offer_upload(self, zone: gr.File, plan: Callable[..., Updates], inputs: Sequence[Block] = ()) -> None:
        """Empties the zone afterwards, so that the next file can be dropped without clearing the last."""
        self.offer(zone.upload, plan, [zone, *inputs]).then(lambda: None, outputs=zone, queue=False, **PAGE_ONLY)

    def order(self, visit: Visit, job: Job) -> Updates:
        visit.wanted = job
        visit.orders += 1
        return self.busy("Waiting for its turn…") | {self._ticket: visit.orders}

    def busy(self, text: str, share: float = 0) -> Updates:
        return {self.status: _status("busy", text, share), self.stop_button: gr.Button(interactive=True)}

    def ended(self, text: str, state: str = "done") -> Updates:
        return {self.status: _status(state, text), self.stop_button: gr.Button(interactive=False)}

    def _refuse(self, visit: Visit, error: DerainError) -> Updates:
        return self._halt(visit, fault(error), "fault")

    def _stop(self, visit: Visit) -> Updates:
        return self._halt(visit, "Stopped.", "idle")

    def _give_up(self, visit: Visit) -> Updates:
        return self._halt(visit, "That did not run: the server is full, or hit a fault. Try again.", "fault")

    def _halt(self, visit: Visit, text: str, state: str) -> Updates:
        visit.wanted, visit.shown = None, self.ended(text, state)
        return visit.shown

    def _work(self, visit: Visit, _: gr.Progress = gr.Progress(track_tqdm=True)) -> Job:  # noqa: B008
        job = visit.wanted
        if job is not None and job is not visit.started:
            visit.started, visit.shown = job, {}
            try:
                yield from self._while_wanted(visit, job)
            except DerainError as error:
                if visit.wanted is job:
                    self._refuse(visit, error)
            if visit.wanted is not None:
                yield {self.status: gr.skip()}  # Gradio would blank the outputs of a job that said nothing
                return
        # A control's answer and a job's updates travel apart and can overtake each other, so repeat the last word.
        yield visit.shown

    def _while_wanted(self, visit: Visit, job: Job) -> Job:
        with closing(interruptible(job)) as steps:
            while visit.wanted is job and (updates := next(steps, None)) is not None:
                if visit.wanted is job:
                    visit.shown = visit.shown | updates
                    yield updates


def _status(state: str, text: str, share: float = 0) -> str:
    bar = f'<progress value="{share:.3f}" aria-label="Progress"></progress>'
    return f'<div class="status" data-state="{state}"><p role="status">{html.escape(text)}</p>{bar}</div>'
