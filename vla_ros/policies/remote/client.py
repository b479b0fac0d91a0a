"""Requests and replies over a connection that is made again whenever it is in doubt.

The protocol does not number its messages. So a connection on which an answer is owed is never
used again, and a late answer cannot be taken for a later request's.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State

from vla_ros.errors import InputError, ServerError
from vla_ros.policies.remote.blocking_loop import BlockingLoop, Result
from vla_ros.policies.remote.codec import Encoder, decode
from vla_ros.policies.remote.connect import Connector
from vla_ros.policies.remote.transport import abort

_log = logging.getLogger(__name__)
# The pause between attempts to reach a server that is still starting.
_RETRY_S = 0.1
# How long a close waits for the server's goodbye, which is only a courtesy.
_CLOSE_S = 0.1
# The most of a server's own words that an error repeats.
_MAX_QUOTE_CHARACTERS = 400

Message = dict[Any, Any]


class Client:
    """A blocking client, in which every call has one deadline for all of its steps.

    Args:
        connector: The way to the server.
        check_metadata: Given the metadata of each new connection. It raises to refuse the server.
    """

    def __init__(self, connector: Connector, check_metadata: Callable[[Message], None]) -> None:
        self.name = connector.name
        self._connector = connector
        self._check_metadata = check_metadata
        self._connection: ClientConnection | None = None
        self._encode = Encoder()
        self._loop = BlockingLoop()
        self._lock = threading.Lock()  # held by the thread that runs the loop
        self._closed = False

    def wait_for_server(self, timeout_s: float) -> None:
        """Connect, trying again until the server is up, or raise ServerError."""
        deadline, reason = time.monotonic() + timeout_s, ""
        while True:
            try:
                with self._lock:
                    self._run(self._connect(deadline), deadline)
                return
            except OSError as error:
                first_attempt = not reason
                # The deadline may cut the last attempt short. The one before says more.
                if first_attempt or not isinstance(error, TimeoutError):
                    reason = _why(error)
                if time.monotonic() + _RETRY_S >= deadline:
                    raise ServerError(
                        f"No policy server answered at {self.name} within {timeout_s:g} s: "
                        f"{reason}. Start one, check the address, or raise the option "
                        "first_timeout_s."
                    ) from error
                if first_attempt:
                    _log.warning("Waiting up to %g s for %s: %s.", timeout_s, self.name, reason)
            time.sleep(_RETRY_S)

    def ask(self, request: Mapping[str, Any], timeout_s: float) -> Message:
        """Return the reply within `timeout_s`, a new connection included, or raise ServerError."""
        deadline = time.monotonic() + timeout_s
        if not self._lock.acquire(timeout=timeout_s):
            raise ServerError(f"The connection to {self.name} was busy for {timeout_s:g} s.")
        try:
            if self._closed:
                raise ConnectionError
            with self._encode(request) as data:
                return self._run(self._ask(data, deadline), deadline)
        except BaseException as error:
            self._encode = Encoder()  # the traceback may hold a view of the old one's memory
            if not isinstance(error, OSError):
                raise
            if self._closed:
                raise ServerError(f"The connection to {self.name} has been closed.") from None
            if isinstance(error, TimeoutError):
                raise ServerError(f"{self.name} gave no answer in {timeout_s:g} s.") from error
            raise ServerError(f"No answer from {self.name}: {_why(error)}.") from error
        finally:
            self._lock.release()

    def close(self) -> None:
        """From any thread. A request that is waiting fails."""
        self._closed = True
        if not self._lock.acquire(blocking=False):
            self._loop.interrupt()
            # The interrupted call drops its connection. If it is this thread's own, under a signal
            # handler, it cannot end before we return.
            if not self._lock.acquire(timeout=_CLOSE_S):
                return
        try:
            if self._connection is not None:
                with suppress(TimeoutError):
                    self._run(self._connection.close(), time.monotonic() + _CLOSE_S)
                self._connection = None
            self._loop.close()
        finally:
            self._lock.release()

    def _run(self, work: Coroutine[Any, Any, Result], deadline: float) -> Result:
        """Run `work` on the loop. After any failure, Ctrl-C included, the connection is gone."""
        try:
            return self._loop.run(work, deadline)
        except BaseException as error:
            self._drop()
            self._loop.settle()
            if isinstance(error, ConnectionClosed):
                frame = error.rcvd or error.sent
                reason = f" with {frame}" if frame else ""
                raise ConnectionError(f"the connection closed{reason}") from error
            raise

    async def _ask(self, data: memoryview, deadline: float) -> Message:
        reply = None
        if self._connection is not None:
            # The server may have closed it while it was idle. Sending again is safe, because a
            # request changes nothing on a server.
            with suppress(ConnectionClosed):
                reply = await _exchange_if_quiet(self._connection, data)
        if reply is None:
            connection = await self._connect(deadline)
            await connection.send(data)
            reply = await connection.recv()
        return self._decode(reply, "reply")

    async def _connect(self, deadline: float) -> ClientConnection:
        self._drop()
        self._connection = connection = await self._connector.connect(deadline)
        self._check_metadata(self._decode(await connection.recv(), "metadata"))
        return connection

    def _drop(self) -> None:
        """Close the socket whatever the server does, so that it skips a request still queued."""
        connection, self._connection = self._connection, None
        if connection is not None:
            abort(connection)

    def _decode(self, data: bytes | str, kind: str) -> Message:
        if isinstance(data, str):  # an error, of which openpi sends the whole traceback
            last_line = data.strip().rpartition("\n")[2]
            raise ServerError(f"{self.name} reports: {_printable(last_line)}")
        try:
            return decode(data)
        except InputError as error:
            raise ServerError(f"The {kind} of {self.name} is unusable: {error}.") from error


async def _exchange_if_quiet(connection: ClientConnection, data: memoryview) -> bytes | str | None:
    """Return the reply, or None without sending if the server has spoken since the last one."""
    reply = asyncio.ensure_future(connection.recv())
    try:
        await asyncio.sleep(0)  # lets the loop read what came between the calls
        if reply.done() or connection.protocol.reader.buffer or connection.state is not State.OPEN:
            return None
        await connection.send(data)
        return await reply
    finally:
        if not reply.cancel() and not reply.cancelled():
            reply.exception()  # or asyncio would log it as overlooked


def _why(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "it does not respond"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)  # asyncio's own words are only "Connect call failed"
    return _printable(error.strerror or str(error))


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:_MAX_QUOTE_CHARACTERS])
