"""The two ends of a live stream, for FFmpeg to read and write.

The other process may stall for ever. Only a daemon thread waits for it, so that a signal can still end the job.
"""

from queue import SimpleQueue
from threading import Condition, Semaphore, Thread
from typing import BinaryIO

from derain_core.errors import DerainError
from derain_core.media.file_objects import read_some, write_all

CHUNKS_AHEAD = 4
BYTES_BEHIND = 1 << 20


class Inlet:
    def __init__(self, file: BinaryIO) -> None:
        self.fault: DerainError | None = None  # why the stream ended, if not because it was over
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._room, self._rest, self._is_over = Semaphore(CHUNKS_AHEAD), b"", False
        Thread(target=self._pump, args=[file], name="derain-inlet", daemon=True).start()

    def peek(self) -> bytes:
        if not (self._rest or self._is_over):
            self._rest = self._chunks.get()
            self._is_over |= not self._rest
            self._room.release()
        return self._rest

    def read(self, size: int) -> bytes:
        data, self._rest = self.peek()[:size], self._rest[size:]
        return data

    def stop(self) -> None:
        """Makes a waiting `read` see the end."""
        self._is_over = True
        self._chunks.put(b"")
        self._room.release()

    def _pump(self, file: BinaryIO) -> None:
        try:
            while self._room.acquire() and not self._is_over and (data := read_some(file)):
                self._chunks.put(data)
        except DerainError as error:
            self.fault = error
        self._chunks.put(b"")


class Outlet:
    """`write` never waits, nor fails. `drain` does both."""

    def __init__(self, file: BinaryIO) -> None:
        self._chunks: SimpleQueue[bytes | None] = SimpleQueue()
        self._change, self._behind, self._is_stopped = Condition(), 0, False
        self._fault: DerainError | None = None
        Thread(target=self._pump, args=[file], name="derain-outlet", daemon=True).start()

    def write(self, data: bytes) -> int:
        with self._change:
            self._behind += len(data)
        self._chunks.put(data)
        return len(data)

    def drain(self, down_to: int = BYTES_BEHIND) -> None:
        with self._change:
            self._change.wait_for(lambda: self._fault or self._behind <= down_to)
        if self._fault:
            raise self._fault

    def stop(self) -> None:
        """Drops what is not yet written."""
        self._is_stopped = True
        self._chunks.put(None)

    def _pump(self, file: BinaryIO) -> None:
        while not self._fault and (data := self._chunks.get()) is not None and not self._is_stopped:
            try:
                write_all(file, data)
            except DerainError as error:
                self._fault = error
            with self._change:
                self._behind -= len(data)
                self._change.notify_all()
