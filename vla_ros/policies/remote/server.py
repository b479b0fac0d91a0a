"""Offers a policy in openpi's protocol, on the asyncio server of `websockets`."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable
from concurrent import futures
from http import HTTPStatus
from pathlib import Path

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.protocol import State

from vla_ros.errors import InputError
from vla_ros.policies.policy import Policy, state_width
from vla_ros.policies.remote.access import bound_socket, http_answer, server_tls
from vla_ros.policies.remote.api_key import checked_key
from vla_ros.policies.remote.codec import decode, encode
from vla_ros.policies.remote.connection_limit import ConnectionLimit
from vla_ros.policies.remote.metadata import describe
from vla_ros.policies.remote.model_thread import ModelThread, Reply, ms_since
from vla_ros.policies.remote.requests import read_request
from vla_ros.policies.remote.transport import WEBSOCKET_SETTINGS, abort, address_of

_log = logging.getLogger(__name__)
# Connections that are not clients, yet or any more. With a limit of their own, they can neither
# take the clients' places nor use up the file descriptors.
_MAX_PENDING_CONNECTIONS = 64
# A connection that has not finished its handshake by then is dropped.
_HANDSHAKE_S = 5.0
# A client that takes longer than this to accept a message has stopped reading, and is dropped.
_SEND_S = 10.0
# How long a close waits, so that a client that is still sending can hear why.
_CLOSE_S = 1.0
# How long a shutdown waits for an inference in progress, and for the connections to close.
_SHUTDOWN_S = 5.0
# Takes a usual request in one read. With asyncio's own 256 KiB, two 224 px images need two.
_READ_BYTES = 1 << 20


class Server:
    """Listens from construction, so warm the policy first. It keeps nothing between requests.

    Args:
        policy: The model, which all clients share.
        host: The address to listen on.
        port: 0 picks a free one; see the attribute `port`.
        api_key: Without one, only this user's own programs on this machine are served, and `host`
            must be loopback.
        tls_cert, tls_key: PEM files. With them the server speaks wss://, and only that.
        max_clients: The most clients at a time.
        max_message_bytes: The largest request.
        idle_s: When the server is full, a client that has asked nothing for this long makes room.
    """

    def __init__(
        self,
        policy: Policy,
        host: str = "127.0.0.1",
        port: int = 8000,
        api_key: str | None = None,
        *,
        tls_cert: str | Path | None = None,
        tls_key: str | Path | None = None,
        max_clients: int = 16,
        max_message_bytes: int = 64 << 20,
        idle_s: float = 10.0,
    ) -> None:
        self._policy = policy
        self._api_key = checked_key(api_key)
        self._tls = server_tls(tls_cert, tls_key)
        self._max_bytes = max_message_bytes
        self._clients = ConnectionLimit(max_clients, idle_s)
        self._pending = ConnectionLimit(_MAX_PENDING_CONNECTIONS, idle_s=0)
        self._listener = bound_socket(host, port, self._api_key)
        self._listener.listen()
        self.port: int = self._listener.getsockname()[1]
        self.address = address_of(
            self._listener.getsockname()[0], self.port, secure=bool(self._tls)
        )
        self._model = ModelThread(policy)
        self._stop: futures.Future[None] = futures.Future()
        self._stopped = threading.Event()
        # On a thread of its own, the loop is never torn by Ctrl-C in the middle of a callback.
        self._network = threading.Thread(target=self._run_loop, name="network", daemon=True)
        self._lock = threading.RLock()  # orders a start and a shutdown

    def serve_forever(self) -> None:
        """Return after `shutdown`, once an inference in progress has had a few seconds to end."""
        try:
            with self._lock:
                if self._stop.done():
                    return
                self._network.start()
            self._stopped.wait()
        finally:
            self.shutdown()
            self._model.stop(_SHUTDOWN_S)

    def shutdown(self) -> None:
        """From any thread: free the port and drop every client."""
        with self._lock:
            if not self._stop.done():
                self._stop.set_result(None)
        if self._network.is_alive():
            self._stopped.wait(_SHUTDOWN_S)
        else:
            self._listener.close()
            self._model.stop(0)

    def _run_loop(self) -> None:
        try:
            asyncio.run(self._serve())
        finally:
            self._stopped.set()

    async def _serve(self) -> None:
        clients, pending, stop = self._clients, self._pending, self._stop

        read_buffer = memoryview(bytearray(_READ_BYTES))  # shared: each read is parsed at once

        class Connection(ServerConnection, asyncio.BufferedProtocol):
            """The library's connection, counted from its first moment, and with larger reads."""

            def get_buffer(self, sizehint: int) -> memoryview:
                return read_buffer

            def buffer_updated(self, nbytes: int) -> None:
                self.data_received(read_buffer[:nbytes])  # type: ignore[arg-type]

            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                pending.admit(self)
                if stop.done():  # accepted just as the server shut down
                    abort(self)

            def connection_lost(self, exc: Exception | None) -> None:
                pending.remove(self)
                clients.remove(self)
                super().connection_lost(exc)

        server = await serve(
            self._handle,
            sock=self._listener,
            ssl=self._tls,
            create_connection=Connection,
            process_request=self._answer_http,
            process_response=self._admit,
            server_header=None,
            open_timeout=_HANDSHAKE_S,
            close_timeout=_CLOSE_S,
            max_size=self._max_bytes,
            **WEBSOCKET_SETTINGS,
        )
        await asyncio.wrap_future(stop)
        # The library's own close would wait for each handler, and so for a model that hangs.
        server.server.close()
        pending.abort_all()
        clients.abort_all()

    def _answer_http(self, connection: ServerConnection, request: Request) -> Response | None:
        return http_answer(connection, request, self._api_key)

    def _admit(self, connection: ServerConnection, _: Request, response: Response) -> Response:
        """Give a place to a connection whose key and handshake are good, or refuse it."""
        if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
            if connection.state is State.CONNECTING and self._clients.admit(connection):
                self._pending.remove(connection)
                return response
            response = connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "The server is full.\n")
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            forbidden = response.status_code == HTTPStatus.FORBIDDEN  # that body has the cure
            why = (
                bytes(response.body).decode().strip() if forbidden else f"{response.reason_phrase}."
            )
            _log.warning("%s was refused: %s", _peer(connection), why)
        return response

    async def _handle(self, connection: ServerConnection) -> None:
        peer = _peer(connection)
        _log.info("%s connected.", peer)
        try:
            complaint = await self._answer_requests(connection)
            _log.warning("%s: %s", peer, complaint)
            self._clients.remove(connection)
            self._pending.admit(connection)
            text = complaint.encode(errors="replace")
            await _or_abort(connection, connection.send(text, text=True))
            await _or_abort(connection, connection.close(CloseCode.INTERNAL_ERROR))
        except (ConnectionClosed, ConnectionError) as error:
            _log.info("%s left: %s.", peer, error)
        finally:
            self._pending.remove(connection)
            abort(connection)

    async def _answer_requests(self, connection: ServerConnection) -> str:
        """Answer requests until one fails, and return what its client may be told."""
        await _or_abort(connection, connection.send(encode(describe(self._policy.contract))))
        previous: dict[str, float] = {}
        while True:
            data = await connection.recv()
            started = time.perf_counter()
            self._clients.mark(connection, busy=True)
            try:
                reply = await self._infer(connection, data)
            except InputError as error:
                return f"Bad request: {str(error).rstrip('.')}."
            except Exception as error:  # its words may hold paths, so they stay here
                _log.exception("The model failed.")
                return f"The model failed with {type(error).__name__}; see the server's log."
            finally:
                self._clients.mark(connection, busy=False)
            if reply is None:
                raise ConnectionError("its request was dropped")
            reply["server_timing"] = {"infer_ms": ms_since(started), **previous}
            await _or_abort(connection, connection.send(encode(reply)))
            previous = {"prev_total_ms": ms_since(started)}

    async def _infer(self, connection: ServerConnection, data: bytes | str) -> Reply | None:
        if isinstance(data, str):
            raise InputError("it is text; send a binary msgpack map")
        observation = read_request(decode(data), self._policy.contract, self._max_bytes)
        return await self._model.infer(observation, lambda: connection.state is State.OPEN)


def warm_for_serving(policy: Policy) -> None:
    """Warm a policy up, unless that needs a state whose width its contract leaves to each robot."""
    if state_width(policy.contract) or type(policy).warm_up is not Policy.warm_up:
        policy.warm_up()


async def _or_abort(connection: ServerConnection, sending: Awaitable[None]) -> None:
    """Await a send or a close, which the library would let wait for ever on a full socket."""
    timer = asyncio.get_running_loop().call_later(_SEND_S, abort, connection)
    try:
        await sending
    finally:
        timer.cancel()


def _peer(connection: ServerConnection) -> str:
    host, port, *_ = connection.remote_address or ("a client", "?")
    return f"{host}:{port}"
