"""Runs everyone's jobs, one at a time, in a thread that outlives any connection.

A job changes its session only by yielding fields for it. So one that is no longer wanted changes nothing.
"""

import time
from collections.abc import Generator
from contextlib import closing
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from threading import Condition, Thread
from typing import Any

from derain_core.errors import DerainError
from derain_core.ui.session import Session, Status
from derain_core.ui.wording import explain

Changes = dict[str, Any]
Job = Generator[Changes, None, None]

QUEUE_LENGTH = 32
ABSENT_S = 600  # after this long without a sign of its visitor, a job gives way to others
PATIENCE_S = 30  # at shutdown; a step can be a long download


def busy(text: str, share: float = 0) -> Changes:
    return {"status": Status(text, "busy", share)}


def ended(text: str, state: str = "done") -> Changes:
    return {"status": Status(text, state)}


@dataclass(eq=False)
class Order:
    session: Session
    kind: str
    job: Job
    context: Context = field(default_factory=copy_context)  # ZeroGPU reads in it whose quota to spend


class JobRunner:
    def __init__(self) -> None:
        self._orders: list[Order] = []  # the first is running
        self._changed, self._closed = Condition(), False
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def order(self, session: Session, kind: str, job: Job) -> None:
        """Replaces the session's job of this kind, so that fiddling takes only one place in the queue."""
        with self._changed:
            others = [each for each in self._orders if (each.session, each.kind) != (session, kind)]
            if len(others) > QUEUE_LENGTH:
                raise DerainError("the server is full; try again in a while")
            self._orders = [*others, Order(session, kind, job)]
            self._changed.notify()
        if self.kinds(session) == {kind}:
            session.update(**busy("Starting…"))

    def cancel(self, session: Session, kind: str | None = None) -> None:
        """One kind of job, or all. A running one ends after its current step."""
        with self._changed:
            self._orders = [o for o in self._orders if o.session is not session or kind not in (None, o.kind)]
        if session.status.state == "busy" and not self.kinds(session):
            session.update(**ended("Stopped.", "idle"))

    def kinds(self, session: Session) -> set[str]:
        return {order.kind for order in self._orders if order.session is session}

    def ahead_of(self, session: Session) -> int:
        return next((place for place, order in enumerate(self._orders) if order.session is session), 0)

    def close(self) -> None:
        """Ends between two steps. Exiting in mid-step would abort torch, or orphan an ffmpeg."""
        with self._changed:
            self._closed, self._orders = True, []
            self._changed.notify()
        self._thread.join(PATIENCE_S)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._orders or self._closed)
                if self._closed:
                    return
                order = self._orders[0]
            self._publish(order, order.context.run(self._run, order), last=True)

    def _run(self, order: Order) -> Changes:
        try:
            with closing(order.job):
                while order in self._orders and (changes := next(order.job, None)) is not None:
                    self._publish(order, changes)
                    absent = time.monotonic() - order.session.seen_at > ABSENT_S
                    if absent and any(each.session is not order.session for each in self._orders):
                        return ended("Stopped, as the page was closed and others were waiting.", "fault")
        except Exception as error:
            return ended(explain(error), "fault")
        return {}

    def _publish(self, order: Order, changes: Changes, last: bool = False) -> None:
        with order.session.lock, self._changed:
            if order not in self._orders:
                return
            if last:
                self._orders = [each for each in self._orders if each is not order]
            order.session.update(**changes)
