"""Ray's driver, which `Cluster` starts as a program. It keeps a worker on each GPU, or on each few cores."""

import logging
import math
import os
import pickle
import secrets
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from derain_core.cluster.messages import START, Order, Outcome, Setup
from derain_core.cluster.worker import Worker
from derain_core.errors import DerainError
from derain_core.media.faults import FileError

CORES = 4  # of a worker, at most: more threads help one frame less than they would another worker
MOST_LOSSES = 3
CONNECT_S, PATIENCE_S = 10, 60
# Ray reads these as it is imported. The first keeps it on loopback; the token keeps this machine's other users out.
PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0"}


def without_api_server() -> Any:
    """Even with the dashboard and statistics off, that server asks three clouds' metadata services where it is."""
    return patch("ray._private.node.Node.start_api_server")


def connect(address: str) -> None:
    # Or a thread that called Ray while we were ending would start a cluster with Ray's own defaults.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    if address == "local":
        os.environ.update(PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(32))
    elif address != "auto" and "://" not in address:  # Ray would try a dead address for minutes
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal()):
            raise ValueError("an address is local, auto or HOST:PORT")
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_S).close()
    import ray

    with without_api_server():
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)


def share_out(nodes: list[dict[str, float]], device: str | None) -> tuple[int, dict[str, int]]:
    """From the nodes' resources: how many workers there are room for, and what each one takes."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1]
    if with_gpus and device != "cpu":
        cores = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
        return sum(int(node["GPU"]) for node in with_gpus), {"num_gpus": 1, "num_cpus": min(cores, CORES)}
    if device == "cuda":
        raise DerainError("device 'cuda' is not available; the cluster has no GPU")
    counts = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]  # an autoscaler may add a node
    cores = min(counts) // math.ceil(min(counts) / CORES)
    return sum(count // cores for count in counts), {"num_cpus": cores}


class Driver:
    def __init__(self) -> None:
        self.orders: SimpleQueue[Order] = SimpleQueue()
        self._pipe, self._lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        self._has_had_worker = False
        os.dup2(2, 1)  # what Ray prints goes to the log

    def tell(self, outcome: Outcome) -> None:
        with self._lock, suppress(OSError, ValueError):  # the pipe is closed, and our input is about to end
            self._pipe.write(pickle.dumps(outcome))
            self._pipe.flush()

    def give_up(self, failure: threading.ExceptHookArgs) -> None:
        """Or the client would wait for ever for a thread that has died. It reports the log's last line."""
        print(repr(failure.exc_value), file=sys.stderr, flush=True)
        with self._lock, suppress(OSError):
            self._pipe.close()

    def fill_slot(self, needs: dict[str, int], marker: Path, is_first: bool) -> None:
        """A lost worker's successor waits until there is room for it. Meanwhile the others take the orders."""
        import ray

        while True:
            worker: Any = ray.remote(Worker).options(**needs).remote(marker)
            if is_first and not ray.wait([worker.ready.remote()], timeout=PATIENCE_S)[0] and not self._has_had_worker:
                self.tell(Outcome(None, notices=[(logging.WARNING, "waiting for room on the Ray cluster")]))
            try:
                ray.get(worker.ready.remote())
            except ray.exceptions.RayError as error:
                order = self.orders.get()
                self._lose(order, DerainError(f"a Ray worker cannot start ({_last_line(error)})"))
            else:
                self._has_had_worker = True
                self._keep_busy(worker)
            ray.kill(worker)

    def _keep_busy(self, worker: Any) -> None:
        """Until it is lost."""
        import ray

        while True:
            order, is_begun = self.orders.get(), False
            try:
                ray.get(worker.ready.remote())  # a worker that died idle is not the order's fault
                is_begun = True
                self.tell(ray.get(worker.run.remote(order.number, order.task)))
            except ray.exceptions.RayTaskError as error:
                fault = FileError(order.file, f"failed on a worker ({_last_line(error)})")
                self.tell(Outcome(order.number, fault))
            except ray.exceptions.RayError:
                if is_begun:
                    notice = str(FileError(order.file, "a worker was lost while it ran this"))
                    self.tell(Outcome(None, notices=[(logging.WARNING, notice)]))
                    fault = FileError(order.file, f"ended {MOST_LOSSES} workers, perhaps for lack of memory")
                    self._lose(order._replace(task=order.again or order.task), fault)
                else:
                    self.orders.put(order)
                return

    def _lose(self, order: Order, fault: DerainError) -> None:
        if order.losses + 1 < MOST_LOSSES:
            self.orders.put(order._replace(losses=order.losses + 1))
        else:
            self.tell(Outcome(order.number, fault))


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:200] or type(error).__name__


def main() -> None:
    driver, setup = Driver(), Setup(*pickle.load(sys.stdin.buffer))
    try:
        connect(setup.address)
        import ray

        slots, needs = share_out([node["Resources"] for node in ray.nodes() if node["Alive"]], setup.device)
        marker = TemporaryDirectory(".partial", ".derain-", setup.shared)
    except Exception as error:  # Ray raises many unrelated types
        fault = DerainError(f"the Ray cluster at {setup.address} cannot be used ({_last_line(error)})")
        driver.tell(Outcome(START, error if isinstance(error, DerainError) else fault))
        return
    threading.excepthook = driver.give_up
    with marker, suppress(EOFError, pickle.UnpicklingError):
        for slot in range(slots):
            threading.Thread(target=driver.fill_slot, args=(needs, Path(marker.name), slot == 0), daemon=True).start()
        driver.tell(Outcome(START, slots=slots))
        while True:
            driver.orders.put(pickle.load(sys.stdin.buffer))
    ray.shutdown()
    if sys.platform != "win32" and os.getsid(0) == os.getpid():
        # Our own group. On a busy machine, a local cluster's agents would outlive it by a minute.
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
