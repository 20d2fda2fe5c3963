"""Serves the page, its one WebSocket, and finished sessions' reports."""

import asyncio
import mimetypes
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from rigloop.core.errors import BadInput
from rigloop.monitor.access import Access
from rigloop.monitor.answers import in_a_thread
from rigloop.monitor.overview import Overview
from rigloop.monitor.requests import Report
from rigloop.monitor.viewer import Viewer

PAGE = Path(__file__).with_name("page")
POLICY = "Content-Security-Policy"
HEADERS = {
    POLICY: "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def application(overview: Overview, access: Access) -> ASGIApp:
    async def live(page: WebSocket) -> None:
        if not access.may_look(page):
            return await page.close()
        await page.accept()
        await Viewer(page, overview, may_act=access.may_act(page)).serve()

    async def report(request: Request) -> Response:
        if not access.may_look(request):
            return PlainTextResponse("Open the address that `rigloop monitor` printed.", 403)
        query = request.query_params
        try:
            pc = overview.ask_of(query.get("pc", ""))
        except BadInput as error:
            return PlainTextResponse(str(error), 404)
        reply = await asyncio.wrap_future(in_a_thread(pc, Report(query.get("session", ""))))
        if reply.error:
            return PlainTextResponse(reply.error, 404)
        return HTMLResponse(reply.value, headers={POLICY: REPORT_POLICY})

    # Windows' registry may call these plain text, which a browser will not run.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    files = Mount("/", StaticFiles(directory=PAGE, html=True))
    routes = [WebSocketRoute("/live", live), Route("/report", report), files]
    return _guarded(Starlette(routes=routes), access)


def _guarded(inner: ASGIApp, access: Access) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        is_admitted = access.admits(HTTPConnection(scope))
        if scope["type"] == "websocket" and not (is_admitted and scope["path"] == "/live"):
            await WebSocket(scope, receive, send).close()
        elif is_admitted:
            await inner(scope, receive, send_with_headers)
        else:
            refusal = PlainTextResponse("The Host or Origin is not this monitor's.", 403)
            await refusal(scope, receive, send)

    return guarded


@contextmanager
def serving(overview: Overview, access: Access, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        application(overview, access),
        log_level="error",
        lifespan="off",
        ws_max_size=1 << 20,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(5)
