"""The app on a Hugging Face Space. Off ZeroGPU, `spaces.GPU` changes nothing, so one engine suits both kinds."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import gradio as gr
import spaces  # before torch, which it patches

from derain_core.errors import DerainError
from derain_core.media.faults import FileError, warn
from derain_core.runtime import process
from derain_core.ui.engine import Engine, Stream, TooMuchWork
from derain_core.ui.notices import relaying_notices
from derain_core.ui.server import serve

MAX_WORK = 400  # megapixels through a network: about five minutes of video work on two cores
# Guesses; on a GPU, most of the time goes to decoding and encoding. ZeroGPU multiplies them by 1.5, and refuses a job
# that asks for more than is left of its visitor's day: 120 s without a login.
START_S, MEGAPIXEL_S = 10, 0.1


def duration(work: float, *_: Any) -> int:
    """The seconds of ZeroGPU time to ask for."""
    return round(START_S + MEGAPIXEL_S * work)


class Notices(NamedTuple):
    logged: list[FileError]


@spaces.GPU(duration=duration)
def leased[T](work: float, task: Callable[..., Stream[T]], *arguments: Any) -> Stream[T | DerainError | Notices]:
    """ZeroGPU's worker is another process. No page sees its log, and an error would leave it as a bare class name."""
    notices = Notices([])
    try:
        with relaying_notices(notices.logged.append):
            yield from task(*arguments)
    except DerainError as error:
        yield error
    else:
        yield notices


class HostedEngine(Engine):
    upload_limit_mb = 500
    needs_gradio_queue = True  # only a queued request says who is logged in, and so whose quota to spend

    def run[T](self, work: float, task: Callable[..., Stream[T]], *arguments: Any) -> Stream[T]:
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
                    if isinstance(result, Notices):
                        for notice in result.logged:
                            warn(notice.path, notice.cause)
                    else:
                        yield result
        except gr.Error as refusal:  # ZeroGPU's own words: a spent quota, a full queue, a job that ran out of time
            raise DerainError(f"{refusal.title}: {str(refusal.message).strip()}") from refusal


def launch() -> None:
    process.tune()
    engine = HostedEngine()
    # ZeroGPU wants every network placed before the first request. Each of these loads on first use.
    _ = engine.photo.estimator, engine.photo.prior, engine.photo.prompts, engine.photo.encoder, engine.video.network
    serve(engine)
