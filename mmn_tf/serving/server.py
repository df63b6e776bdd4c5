"""The HTTP routes, the limits on requests, and graceful shutdown. It needs the `serve` extra."""

import asyncio
import contextlib
import functools
import logging
import signal
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from mmn_tf import limits
from mmn_tf.errors import UserError
from mmn_tf.serving.batcher import Batcher
from mmn_tf.serving.protocol import MODEL_STATUS, MODEL_VERSION, parse_predict_request

BODY_TIMEOUT_SECONDS = 30  # An incomplete body would otherwise occupy the queue indefinitely.
SHUTDOWN_TIMEOUT_SECONDS = 60
_MAX_INLINE_BODY_BYTES = 2**13  # A larger body is parsed in a thread, so that it does not block the event loop.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerOptions:
    model_name: str
    task: str
    max_body_bytes: int = limits.DEFAULT_BODY_BYTES
    max_queue_length: int = limits.DEFAULT_QUEUE_LENGTH


class Server:
    def __init__(self, batcher: Batcher, options: ServerOptions) -> None:
        self._batcher, self._options = batcher, options
        self._open_request_count, self._is_draining = 0, False
        self._idle_event = asyncio.Event()
        self._idle_event.set()

    async def run_until_signal(self, listener: socket.socket) -> None:
        stop_event = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
        async with self.accept_requests(listener):
            host, port, *_ = listener.getsockname()
            authority = f"[{host}]:{port}" if listener.family == socket.AF_INET6 else f"{host}:{port}"
            _log.info("Serving http://%s/v1/models/%s", authority, self._options.model_name)
            await stop_event.wait()
            _log.info("Stopping; open requests: %d", self._open_request_count)

    @contextlib.asynccontextmanager
    async def accept_requests(self, listener: socket.socket) -> AsyncIterator[None]:
        """Serves on `listener`. On exit, closes it and finishes the open requests."""
        runner = web.AppRunner(
            self._create_application(), access_log=None, handler_cancellation=True, shutdown_timeout=5
        )
        await runner.setup()
        site = web.SockSite(runner, listener, backlog=socket.SOMAXCONN)
        await site.start()
        try:
            yield
        finally:
            self._is_draining = True
            await site.stop()
            # `cleanup` stops reading from every connection, which would lose a request that is still being received.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._idle_event.wait(), SHUTDOWN_TIMEOUT_SECONDS)
            await runner.cleanup()
            self._batcher.close()

    def _create_application(self) -> web.Application:
        application = web.Application(client_max_size=self._options.max_body_bytes, middlewares=[self._handle_request])
        for path in ("/v1/models/{name:[^/:]+}", r"/v1/models/{name:[^/:]+}/versions/{version:\d+}"):
            application.add_routes([web.get(path, self._get_status), web.post(f"{path}:predict", self._predict)])
        return application

    @web.middleware
    async def _handle_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Converts every error to the protocol's JSON object."""
        try:
            response = await handler(request)
        except web.HTTPException as error:
            headers = {name: error.headers[name] for name in ("Allow", "Retry-After") if name in error.headers}
            message = error.text
            if request.match_info.http_exception:
                model_path = f"/v1/models/{self._options.model_name}"
                message = f"{request.method} {request.path}: use GET {model_path} or POST {model_path}:predict"
            response = web.json_response({"error": message}, status=error.status, headers=headers)
        except Exception as error:
            _log.exception("A request failed")
            message = str(error) if isinstance(error, UserError) else "internal error; see the server's log"
            response = web.json_response({"error": message}, status=500)
        if self._is_draining or request.content.exception():  # aiohttp cannot read past a malformed body.
            response.force_close()
        return response

    async def _get_status(self, request: web.Request) -> web.Response:
        self._check_model(request)
        return web.json_response(MODEL_STATUS)

    async def _predict(self, request: web.Request) -> web.Response:
        self._check_model(request)
        if self._open_request_count >= self._options.max_queue_length:
            message = f"the queue is full (--max_queue_length={self._options.max_queue_length}); retry later"
            raise web.HTTPServiceUnavailable(text=message, headers={"Retry-After": "1"})
        self._open_request_count += 1
        self._idle_event.clear()
        try:
            body = await self._read_body(request)
            try:
                parse = functools.partial(parse_predict_request, body, self._options.task)
                parsed = parse() if len(body) <= _MAX_INLINE_BODY_BYTES else await asyncio.to_thread(parse)
            except UserError as error:
                raise web.HTTPBadRequest(text=str(error)) from None
            return web.json_response(parsed.format_response(await self._batcher.predict(parsed.examples)))
        finally:
            self._open_request_count -= 1
            if not self._open_request_count:
                self._idle_event.set()

    async def _read_body(self, request: web.Request) -> bytes:
        max_bytes = self._options.max_body_bytes
        if (request.content_length or 0) <= max_bytes:
            try:
                with contextlib.suppress(web.HTTPRequestEntityTooLarge):  # A chunked or compressed body.
                    return await asyncio.wait_for(request.read(), BODY_TIMEOUT_SECONDS)
            except TimeoutError:
                raise web.HTTPRequestTimeout(text=f"the body is incomplete after {BODY_TIMEOUT_SECONDS} s") from None
            except web.RequestPayloadError:
                raise web.HTTPBadRequest(text="the body does not match its encoding or length headers") from None
        raise web.HTTPRequestEntityTooLarge(max_bytes, text=f"the body exceeds --max_body_bytes={max_bytes}")

    def _check_model(self, request: web.Request) -> None:
        name, version = request.match_info["name"], request.match_info.get("version", MODEL_VERSION)
        if (name, version) != (self._options.model_name, MODEL_VERSION):
            served = f"{self._options.model_name!r}, version {MODEL_VERSION}"
            raise web.HTTPNotFound(text=f"model {name!r}, version {version}, is not served; this server has {served}")
