"""A TCP or TLS socket with a deadline, on `time.monotonic`, for every wait."""

import math
import select
import socket
import ssl
import time
from contextlib import suppress

_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Wire:
    """Methods raise TimeoutError, or another OSError."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connected.setblocking(False)
        self._socket = connected
        self._tls = connected if isinstance(connected, ssl.SSLSocket) else None
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(connected, select.POLLIN)
        self._writable.register(connected, select.POLLOUT)

    def read_into(self, memory: memoryview, deadline: float) -> int:
        """Return how many bytes came: 0 at the end of the stream."""
        while True:
            if (self._tls and self._tls.pending()) or self._readable.poll(_ms_until(deadline)):
                try:
                    return self._socket.recv_into(memory)
                except _NOT_READY:  # a part of a TLS record
                    pass

    def read_now(self, most: int) -> bytes | None:
        """Return None if nothing has come."""
        if (self._tls and self._tls.pending()) or self._readable.poll(0):
            with suppress(*_NOT_READY):
                return self._socket.recv(most)
        return None

    def write(self, data: memoryview, deadline: float) -> None:
        while data:
            try:
                data = data[self._socket.send(data) :]
            except _NOT_READY:
                self._writable.poll(_ms_until(deadline))

    def end_writing(self) -> None:
        if not self._tls:
            self._socket.shutdown(socket.SHUT_WR)

    def interrupt(self) -> None:
        """From any thread: make the wait in progress, and every later one, fail."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, if there is any

    def close(self) -> None:
        self._socket.close()


def seconds_until(deadline: float) -> float:
    """Raise TimeoutError if it has passed."""
    left_s = deadline - time.monotonic()
    if left_s <= 0:
        raise TimeoutError
    return left_s


def _ms_until(deadline: float) -> float | None:
    return None if deadline == math.inf else 1e3 * seconds_until(deadline)
