"""The app on a Hugging Face Space. Off ZeroGPU, `spaces.GPU` changes nothing, so one engine suits both kinds."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import gradio as gr
import spaces  # before torch, which it patches

from derain_core.errors import DerainError
from derain_core.runtime import process
from derain_core.ui.engine import Engine, Stream, T, TooMuchWork
from derain_core.ui.server import serve

MAX_WORK = 400  # megapixels through a network: about five minutes of video work on two cores
# Guesses; on a GPU, most of the time goes to decoding and encoding. ZeroGPU multiplies them by 1.5, and refuses a job
# that asks for more than is left of its visitor's day: 120 s without a login.
START_S, MEGAPIXEL_S = 10, 0.1


def duration(work: float, *_: Any) -> int:
    """The seconds of ZeroGPU time to ask for."""
    return round(START_S + MEGAPIXEL_S * work)


@spaces.GPU(duration=duration)
def leased(work: float, task: Callable[..., Stream[T]], *arguments: Any) -> Stream[T | DerainError]:
    try:
        yield from task(*arguments)
    except DerainError as error:
        yield error  # raised, it would leave ZeroGPU's worker as a class name without its message


class HostedEngine(Engine):
    upload_limit_mb = 500

    def run(self, work: float, task: Callable[..., Stream[T]], *arguments: Any) -> Stream[T]:
        if work > MAX_WORK:
            raise TooMuchWork(
                f"this is {work / MAX_WORK:.1f} times as much as this Space takes at once; "
                "trim the clip, use fewer steps, or run Derain on your own machine"
            )
        try:
            with closing(leased(work, task, *arguments)) as results:
                for result in results:
                    if isinstance(result, DerainError):
                        raise result
                    yield result
        except gr.Error as refusal:  # ZeroGPU's own words: a spent quota, a full queue, a job that ran out of time
            raise DerainError(f"{refusal.title}: {str(refusal.message).strip()}") from refusal


def launch() -> None:
    process.tune()
    engine = HostedEngine()
    # ZeroGPU wants every network placed before the first request. Each of these loads on first use.
    _ = engine.photo.estimator, engine.photo.prior, engine.photo.prompts, engine.photo.encoder, engine.video.network
    serve(engine)
