"""One websocket, read and written by the calling thread, with a deadline on every wait.

The ready-made connections of `websockets` pass each message between threads, and cannot time out
a send. Its protocol layer, used here, does the framing and leaves the socket to us.
"""

import logging
import math
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol, State

# For the protocol layer, whose debug log would show the API key.
SILENT = logging.Logger("vla_ros.websockets", logging.CRITICAL)
_READ_BYTES = 1 << 19
_POLL_BYTES = 1024
_BRIEFLY_S = 0.1
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Link:
    """Deadlines are on `time.monotonic`. Methods raise TimeoutError, or another OSError."""

    def __init__(self, connected: socket.socket, protocol: Protocol) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket, self._protocol = connected, protocol
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._opening: Request | Response | None = None
        self._messages: deque[bytes | bytearray | str] = deque()
        self._fragments, self._is_text = bytearray(), False
        self._broken = False

    @property
    def open(self) -> bool:
        return self._protocol.state is State.OPEN and not self._broken

    @property
    def unread(self) -> bool:
        """Whether a message, or a part of one, has come and not been taken."""
        return bool(self._messages or self._fragments or self._protocol.reader.buffer)

    def opening(self, deadline: float) -> Request | Response:
        """Return the other side's half of the HTTP handshake."""
        self.flush(deadline)
        while self._opening is None:
            if self._protocol.handshake_exc or self._broken:
                raise ConnectionError("the connection closed before a websocket handshake")
            self._read(deadline)
        return self._opening

    def send(self, message: memoryview | str, deadline: float) -> None:
        if not self.open:
            raise self._closed()
        if isinstance(message, str):
            self._protocol.send_text(message.encode(errors="replace"))
        else:
            self._protocol.send_binary(message)
        try:
            self.flush(deadline)
        except ConnectionError as error:
            self.poll()  # the peer may have said why
            self._broken = True
            raise self._closed() from error

    def receive(self, deadline: float) -> bytes | bytearray | str:
        while not self._messages:
            if not self.open:
                raise self._closed()
            self._read(deadline)
        return self._messages.popleft()

    def poll(self) -> None:
        """Answer pings and notice a close, without waiting."""
        try:
            for _ in range(4):  # a close may stand behind a ping
                if self.open and not self._messages:
                    self._socket.settimeout(0)
                    count = self._socket.recv_into(self._buffer, _POLL_BYTES)
                    self._take(count, time.monotonic() + _BRIEFLY_S)
        except _NOT_READY:
            pass
        except OSError:
            self._broken = True

    def flush(self, deadline: float) -> None:
        for data in self._protocol.data_to_send():
            if not data and not isinstance(self._socket, ssl.SSLSocket):
                self._socket.shutdown(socket.SHUT_WR)
            rest = memoryview(data)
            while rest:
                self._socket.settimeout(seconds_until(deadline))
                rest = rest[self._socket.send(rest) :]

    def close(self, code: int = 1000, linger_s: float = 0.0) -> None:
        """Say goodbye if that is quick. Lingering lets a peer that is still sending hear it."""
        deadline = time.monotonic() + max(linger_s, _BRIEFLY_S)
        with suppress(OSError):
            if self.open:
                self._protocol.send_close(code)
            self.flush(deadline)
            while linger_s and not self._broken:
                self._read(deadline)
                self._messages.clear()
        self._broken = True
        self._socket.close()

    def interrupt(self) -> None:
        """From any thread: make the wait in progress, and every later one, fail."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, if there is any

    def _read(self, deadline: float) -> None:
        self._socket.settimeout(seconds_until(deadline))
        self._take(self._socket.recv_into(self._buffer), deadline)

    def _take(self, count: int, deadline: float) -> None:
        if count:
            self._protocol.receive_data(self._buffer[:count])  # type: ignore[arg-type]
        else:
            self._broken = True
            self._protocol.receive_eof()
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                self._opening = event
            elif event.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                self._assemble(event)
        try:
            self.flush(deadline)
        except OSError:  # what came before the failure can still be read
            self._broken = True

    def _assemble(self, frame: Frame) -> None:
        if frame.opcode is not Opcode.CONT:
            self._is_text = frame.opcode is Opcode.TEXT
        if frame.fin and not self._fragments:
            whole: bytes | bytearray = frame.data  # type: ignore[assignment]
        else:
            self._fragments += frame.data
            if not frame.fin:
                return
            whole, self._fragments = self._fragments, bytearray()
        self._messages.append(whole.decode(errors="replace") if self._is_text else whole)

    def _closed(self) -> ConnectionError:
        why = self._protocol.close_rcvd or self._protocol.close_sent
        return ConnectionError("the connection closed" + (f" with {why}" if why else ""))


def seconds_until(deadline: float) -> float | None:
    """Return a socket's timeout for `deadline`, or raise TimeoutError if that has passed."""
    left_s = deadline - time.monotonic()
    if left_s <= 0:
        raise TimeoutError
    return None if left_s == math.inf else left_s
