"""Every request gets an answer, whatever goes wrong, and the monitor carries on."""

import logging
import threading
from concurrent.futures import Future
from typing import Any

import msgspec

from rigloop.core.errors import RigloopError
from rigloop.core.events import plain
from rigloop.monitor.requests import PC, Request

encode = msgspec.json.Encoder(enc_hook=plain).encode


class Answer(msgspec.Struct, omit_defaults=True):
    value: Any = None
    error: str | None = None


def answer(pc: PC, request: Request) -> Answer:
    try:
        return Answer(pc.ask(request))
    except RigloopError as error:
        return Answer(error=str(error))
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", type(request).__name__)
        return Answer(error=f"The monitor failed at that: {error!r}. Its terminal has the details.")


def in_a_thread(pc: PC, request: Request) -> Future[Answer]:
    """One of its own, so that Stop never queues behind starts, and Ctrl-C waits for nothing."""
    future: Future[Answer] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=lambda: future.set_result(answer(pc, request)), daemon=True).start()
    return future
