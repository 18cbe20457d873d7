"""Runs decoding and encoding beside the network. The queues are bounded, so memory does not grow with the clip."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

QUEUE_LENGTH = 3


def read_ahead[T](items: Generator[T, None, None], stop: Callable[[], object] = bool) -> Generator[T, None, None]:
    """Yields `items`, which a thread produces a few in advance. Its errors are raised here, in order.

    `stop` is called at the end, to wake the thread if it may be waiting for something.
    """
    with closing(items), ThreadPoolExecutor(1, "derain-read") as thread:
        try:
            pending = deque(thread.submit(next, items, None) for _ in range(QUEUE_LENGTH))
            while (item := pending.popleft().result()) is not None:
                pending.append(thread.submit(next, items, None))
                yield item
        finally:
            stop()


@contextmanager
def write_behind[T](write: Callable[[T], None], queue_length: int = QUEUE_LENGTH) -> Iterator[Callable[[T], None]]:
    """Yields a `write` that runs in a thread. Its errors are raised by a later call, or when the block ends."""
    pending: deque[Future[None]] = deque()

    def submit(item: T) -> None:
        pending.append(thread.submit(write, item))
        if len(pending) > queue_length:
            pending.popleft().result()

    with ThreadPoolExecutor(1, "derain-write") as thread:
        yield submit
        for future in pending:
            future.result()
