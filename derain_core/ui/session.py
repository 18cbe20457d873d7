"""What the server remembers of a visitor. The page holds only its key, so it can be drawn again at any time."""

import re
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock, RLock
from typing import Any, NamedTuple

from derain_core.errors import DerainError
from derain_core.media.faults import FileError
from derain_core.ui.scratch import IDLE_S, Workspace
from derain_core.ui.wording import fault


class Status(NamedTuple):
    text: str = ""
    state: str = "idle"  # or "busy", "done" or "fault"
    share: float = 0


class Session:
    """One visitor on one tab. Pixels stay on disk. Hold `lock` to read or change more than one field."""

    def __init__(self) -> None:
        self.lock, self.files, self.id = RLock(), Workspace(), secrets.token_hex(4)
        self.status = Status()  # of the latest job
        self.refusal = ""  # of the latest action, which changed nothing else
        self.notices: dict[str, Path] = {}  # such as what a file loses, each with its file
        self.moves = 0  # how often the server has set the controls
        self._typed: dict[object, tuple[float, Any]] = {}
        self.changes = 0
        self.changed_at = self.seen_at = time.monotonic()

    @property
    def version(self) -> str:
        return f"{self.id}-{self.changes}"

    def update(self, **fields: object) -> None:
        """Also tells the page to draw itself again."""
        with self.lock:
            vars(self).update(fields)
            self.changes, self.changed_at = self.changes + 1, time.monotonic()
            self.files.touch()

    def newest(self, controls: Sequence[object], values: Sequence[Any], sent_at: float) -> list[Any]:
        """Requests can overtake each other. One that comes late gets its values from the one that passed it."""
        for control, value in zip(controls, values, strict=True):
            if control not in self._typed or self._typed[control][0] <= sent_at:
                self._typed[control] = sent_at, value
        return [self._typed[control][1] for control in controls]

    def notify(self, notice: FileError) -> None:
        """Takes no lock: a decoder's thread may warn while an action holds it and waits for that thread."""
        self.notices = self.notices | {fault(notice): notice.path}
        self.changes += 1

    def keep_notices_of(self, files: Sequence[Path]) -> None:
        self.notices = {text: path for text, path in self.notices.items() if path in files}


class Sessions[S: Session]:
    """A tab's sessions, by the secret key that each page makes up."""

    def __init__(self, kind: Callable[[], S]) -> None:
        self.blank, self._lock = kind, Lock()
        self._by_key: dict[str, S] = {}

    def _alive(self) -> dict[str, S]:
        """A session ends before its files are swept."""
        with self._lock:
            now = time.monotonic()
            self._by_key = {key: each for key, each in self._by_key.items() if now - each.changed_at < IDLE_S}
            return dict(self._by_key)

    def open(self, key: str) -> S:
        if not re.fullmatch("[0-9a-f]{32}", key):
            raise DerainError("this page has no session; reload it")
        self._alive()
        with self._lock:
            return self._by_key.setdefault(key, self.blank())

    def notify(self, notice: FileError) -> None:
        """Tells the visitor whose file it is, and nobody else. Takes no lock, as a forked worker may find it held."""
        for session in list(self._by_key.values()):
            if notice.path.is_relative_to(session.files.root):
                session.notify(notice)

    def poll(self, key: str) -> S | None:
        """Notes that the page is still open."""
        if session := self._alive().get(key):
            session.seen_at = time.monotonic()
        return session
