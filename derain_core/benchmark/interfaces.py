"""The ways in, as the benchmark drives them. Imports nothing heavy: loading is part of what is timed."""

import io
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import derain_core
from derain_core.errors import DerainError
from derain_core.photo.settings import PhotoSettings

JOBS = ("fast", "guided", "video")  # the first two are photo presets
LOOPBACK = "127.0.0.1"
START_S = 300  # how long a server may take to listen

Call = Callable[[Path], object]  # derains one file, and returns once the result is whole


@dataclass(frozen=True)
class Case:
    job: str
    folder: Path  # for the results
    device: str | None
    weights: str | None

    def output(self, source: Path) -> Path:
        """Photos become PNGs, as that is what the Gradio API returns."""
        return self.folder / (source.name if self.job == "video" else f"{source.stem}.png")

    def derain(self, source: Any, output: Any = None) -> Any:
        if self.job == "video":
            return derain_core.derain_video(source, output, device=self.device, weights=self.weights)
        settings = PhotoSettings(preset=self.job)
        return derain_core.derain_photo(source, output, settings, device=self.device, weights=self.weights)

    def command(self, *arguments: str) -> list[str]:
        options = {"device": self.device, "weights": self.weights}
        return [sys.executable, "-m", "derain_core", *arguments, *(f"--{k}={v}" for k, v in options.items() if v)]


def _failure(command: str, log: str) -> DerainError:
    last_line = log.strip().rpartition("\n")[2].removeprefix("derain: ")
    return DerainError(f"derain {command} failed: {last_line or 'it was stopped, perhaps for lack of memory'}")


@contextmanager
def _api(case: Case) -> Iterator[Call]:
    yield lambda source: case.derain(source, case.output(source))


@contextmanager
def _file_objects(case: Case) -> Iterator[Call]:
    yield lambda source: case.derain(io.BytesIO(source.read_bytes()), io.BytesIO())


@contextmanager
def _memory(case: Case) -> Iterator[Call]:
    from derain_core.media.clip_reader import read_clip
    from derain_core.media.photo_reader import read_pixels

    def frames(source: Path) -> int:
        pixels = (frame.pixels for frame in read_clip(source).frames())
        return sum(1 for _ in derain_core.derain_frames(pixels, device=case.device, weights=case.weights))

    yield frames if case.job == "video" else lambda source: case.derain(read_pixels(source))


@contextmanager
def _tensor(case: Case) -> Iterator[Call]:
    from derain_core.media.photo_reader import read_pixels
    from derain_core.runtime import devices, transfer

    device = devices.choose_device(case.device)
    # Reading a value waits for the device.
    yield lambda source: float(case.derain(transfer.to_tensor(read_pixels(source), device))[0, 0, 0, 0])


def _run(case: Case, *arguments: str, data: bytes = b"") -> bytes:
    words = ["video"] if case.job == "video" else ["photo", "--preset", case.job]
    result = subprocess.run(case.command(*words, *arguments), input=data, capture_output=True)
    if result.returncode:
        raise _failure(words[0], result.stderr.decode(errors="replace"))
    return result.stdout


@contextmanager
def _cli(case: Case, *options: str) -> Iterator[Call]:
    yield lambda source: _run(case, str(source), "-o", str(case.output(source)), *options)


@contextmanager
def _pipe(case: Case) -> Iterator[Call]:
    yield lambda source: case.output(source).write_bytes(_run(case, "-", "-o", "-", data=source.read_bytes()))


@contextmanager
def _server(case: Case) -> Iterator[str]:
    """Runs `derain ui` on a free port, and yields its address once it listens."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    command, log = case.command("ui", "--host", LOOPBACK, "--port", str(port)), case.folder / "server.log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + START_S
            while not _listens(port):
                if server.poll() is not None:
                    raise _failure("ui", log.read_text(errors="replace"))
                if time.monotonic() > deadline:
                    raise DerainError(f"derain ui did not start within {START_S} s")
                time.sleep(0.05)
            yield f"http://{LOOPBACK}:{port}"
        finally:
            server.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def _gradio(case: Case) -> Iterator[Call]:
    from gradio_client import Client, handle_file
    from gradio_client.exceptions import AppError

    with _server(case) as address:
        client = Client(address, verbose=False, download_files=case.folder, analytics_enabled=False)
        endpoint = "/derain_video" if case.job == "video" else "/derain_photo"
        settings = {} if case.job == "video" else asdict(PhotoSettings(preset=case.job))
        try:
            yield lambda source: client.predict(handle_file(source), **settings, api_name=endpoint)
        except AppError as error:
            raise _failure("ui", str(error)) from error
        finally:
            client.close()


IN_PROCESS = {"api": _api, "file": _file_objects, "memory": _memory, "tensor": _tensor}
INTERFACES: dict[str, Callable[[Case], AbstractContextManager[Call]]] = {
    **IN_PROCESS,
    "cli": _cli,
    "pipe": _pipe,
    "gradio": _gradio,
    "ray": lambda case: _cli(case, "--ray", "local"),
}
USUAL = [name for name in INTERFACES if name != "ray"]  # Ray is an extra


def time_interface(interface: str, case: Case, sources: list[Path]) -> tuple[list[float], int | None]:
    """Seconds for each source, the first with all start-up, and peak resident bytes. Needs a process to itself."""
    import resource  # POSIX only, and the other commands import this module for its names

    seconds, began = [], time.perf_counter()
    with INTERFACES[interface](case) as call:
        for source in sources:
            call(source)
            seconds.append(time.perf_counter() - began)
            began = time.perf_counter()
    if interface == "ray":  # its workers are not children that we wait for
        return seconds, None
    peak = resource.getrusage(resource.RUSAGE_SELF if interface in IN_PROCESS else resource.RUSAGE_CHILDREN).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)
