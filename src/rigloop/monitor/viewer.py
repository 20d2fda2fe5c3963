"""One open page. It is sent news only when it has drawn the last, so a slow one costs nothing."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import msgspec
from starlette.status import WS_1009_MESSAGE_TOO_BIG
from starlette.websockets import WebSocket, WebSocketDisconnect

from rigloop.core.errors import BadInput
from rigloop.monitor.answers import Answer, answer, encode, in_a_thread
from rigloop.monitor.overview import Overview
from rigloop.monitor.requests import MAX_REQUEST_BYTES, Act, Look, Request

TICK_S = 0.015
BEAT_S = 0.5
MAX_WAITING = 100
NO_TOKEN = "This page may only look. To act, open the address that `rigloop monitor` printed."


class Drawn(msgspec.Struct, tag=True):
    pass


class Watch(msgspec.Struct, tag=True):
    """What the page now shows. News carries `number`, by which the page drops any that is stale."""

    number: int = 0
    pc: str = ""
    look: Look | None = None


class Ask(msgspec.Struct, tag=True):
    number: int
    pc: str
    request: Request


class Acknowledge(msgspec.Struct, tag=True):
    number: int
    alert: int


_decoder = msgspec.json.Decoder(Drawn | Watch | Ask | Acknowledge)


class Viewer:
    def __init__(self, socket: WebSocket, overview: Overview, *, may_act: bool) -> None:
        self._socket, self._overview = socket, overview
        self._may_act = may_act
        self._watch = Watch()
        self._drawn = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        self._begin(self._keep_telling())
        try:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                await self._take(message.get("text") or message.get("bytes") or "")
            if message.get("code") == WS_1009_MESSAGE_TOO_BIG:
                self._overview.count_dropped()
        finally:
            for task in self._tasks:
                task.cancel()

    def _begin(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send(self, **message: Any) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The page has just closed.
            await self._socket.send_text(encode(message).decode())

    async def _take(self, text: str | bytes) -> None:
        number = None
        try:
            if len(text) > MAX_REQUEST_BYTES:
                raise ValueError("it is too long")
            message = _decoder.decode(text)
            number = getattr(message, "number", None)
            await self._obey(message)
        except BadInput as error:
            await self._send(number=number, answer=Answer(error=str(error)))
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            self._overview.count_dropped()
            refusal = Answer(error=f"The request was dropped: {error!s:.200}.")
            await self._send(number=_number_in(text), answer=refusal)

    async def _obey(self, message: Drawn | Watch | Ask | Acknowledge) -> None:
        match message:
            case Drawn():
                self._drawn.set()
            case Watch():
                if message.look:
                    self._overview.ask_of(message.pc)
                self._watch = message
            case Acknowledge() | Ask(request=Act()) if not self._may_act:
                raise BadInput(NO_TOKEN)
            case Acknowledge():
                self._overview.alerts.acknowledge(message.alert)
                await self._send(number=message.number, answer=Answer())
            case Ask() if len(self._tasks) > MAX_WAITING:
                raise BadInput("Too many requests are waiting. Try again in a moment.")
            case Ask():
                future = in_a_thread(self._overview.ask_of(message.pc), message.request)
                self._begin(self._reply(message.number, asyncio.wrap_future(future)))

    async def _reply(self, number: int, future: "asyncio.Future[Answer]") -> None:
        await self._send(number=number, answer=await future)

    async def _keep_telling(self) -> None:
        told, told_s = b"", 0.0
        while True:
            news: dict[str, Any] = await self._session_news()
            overview = encode(self._overview.now() | {"may_act": self._may_act})
            if overview != told:
                told, news["overview"] = overview, msgspec.Raw(overview)
            if news.get("panels") or "overview" in news or time.monotonic() > told_s + BEAT_S:
                told_s = time.monotonic()
                self._drawn.clear()
                await self._send(news=news)
                await self._drawn.wait()
            await asyncio.sleep(max(0, told_s + TICK_S - time.monotonic()) or TICK_S)

    async def _session_news(self) -> dict[str, Any]:
        watch = self._watch
        if watch.look is None:
            return {}
        pc = self._overview.ask_of(watch.pc)
        if error := self._overview.error_of(watch.pc):
            return {"watch": watch.number, "error": error}
        reply = await asyncio.to_thread(answer, pc, watch.look)
        if reply.error:
            return {"watch": watch.number, "error": reply.error}
        watch.look = msgspec.structs.replace(watch.look, seen=reply.value.pop("seen"))
        return {"watch": watch.number, **reply.value}


class _Numbered(msgspec.Struct):
    number: int


def _number_in(text: str | bytes) -> int | None:
    """So that the form that sent a bad request is told."""
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=_Numbered).number
    return None
