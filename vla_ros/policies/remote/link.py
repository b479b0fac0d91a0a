"""One websocket, read and written by the calling thread, with a deadline on every wait.

The ready-made connections of `websockets` pass each message between threads, and cannot time out
a send. Its protocol layer, used here, does the framing and leaves the socket to us.
"""

import logging
import socket
import time
from collections import deque
from contextlib import suppress

from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol, Side, State

from vla_ros.policies.remote import masking
from vla_ros.policies.remote.wire import Wire

# For the protocol layer, whose debug log would show the API key.
SILENT = logging.Logger("vla_ros.websockets", logging.CRITICAL)
_MAX_KEPT_BYTES = 16 << 20
_READ_BYTES = 1 << 19
_POLL_BYTES = 1024
_BRIEFLY_S = 0.1

Received = bytes | bytearray | memoryview | str


class Link:
    """Methods raise TimeoutError, or another OSError. `max_bytes` is the protocol's limit."""

    def __init__(self, connected: socket.socket, protocol: Protocol, max_bytes: int) -> None:
        self._wire, self._protocol = Wire(connected), protocol
        self._serving = protocol.side is Side.SERVER
        self._memory = masking.frame_memory(min(max_bytes, _MAX_KEPT_BYTES))
        self._masker, self._broken = masking.Masker(), False
        self._opening: Request | Response | None = None
        self._messages: deque[Received] = deque()
        self._fragments: bytearray | None = None
        self._is_text = False
        self._unframed = 0  # in a server, the bytes of a frame that the protocol is still reading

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
            self._take(self._read(deadline), deadline)
        self._unframed = len(self._protocol.reader.buffer)
        return self._opening

    def send(self, message: bytes | memoryview | str, deadline: float) -> None:
        if not self.open:
            raise self._closed()
        try:
            if isinstance(message, str):
                self._protocol.send_text(message.encode(errors="replace"))
            elif self._serving or len(message) < masking.LONG_FRAME_BYTES:
                self._protocol.send_binary(bytes(message))
            else:
                self._wire.write(self._masker.frame(message), deadline)
            self.flush(deadline)
        except BaseException as error:
            hung_up = isinstance(error, ConnectionError)
            if hung_up:
                self.poll()  # the peer may have said why
            self._broken = True  # nothing may follow half a frame
            if hung_up:
                raise self._closed() from error
            raise

    def receive(self, deadline: float) -> Received:
        """A view that is returned holds until the next `receive` or `close`."""
        while not self._messages:
            if not self.open:
                raise self._closed()
            data = self._read(deadline)
            if self._serving and not self._unframed and self._fragments is None:
                length = masking.long_frame_length(data)
                if 0 < len(data) <= length <= len(self._memory):
                    return self._rest_of_long_frame(len(data), length, deadline)
            self._take(data, deadline)
        return self._messages.popleft()

    def poll(self) -> None:
        """Answer pings and notice a close, without waiting."""
        try:
            for _ in range(4):  # a close may stand behind a ping
                if self._messages or not self.open:
                    return
                if (data := self._wire.read_now(_POLL_BYTES)) is None:
                    return
                self._take(data, time.monotonic() + _BRIEFLY_S)
        except OSError:
            self._broken = True

    def flush(self, deadline: float) -> None:
        for data in self._protocol.data_to_send():
            if data:
                self._wire.write(memoryview(data), deadline)
            else:
                self._wire.end_writing()

    def close(self, code: int = 1000, linger_s: float = 0.0) -> None:
        """Say goodbye if that is quick. Lingering lets a peer that is still sending hear it."""
        deadline = time.monotonic() + max(linger_s, _BRIEFLY_S)
        with suppress(OSError):
            if self.open:
                self._protocol.send_close(code)
            self.flush(deadline)
            while linger_s and not self._broken:
                self._take(self._read(deadline), deadline)
                self._messages.clear()
        self._broken = True
        self._wire.close()

    def interrupt(self) -> None:
        """From any thread: make the wait in progress, and every later one, fail."""
        self._wire.interrupt()

    def _read(self, deadline: float) -> memoryview:
        return self._memory[: self._wire.read_into(self._memory[:_READ_BYTES], deadline)]

    def _rest_of_long_frame(self, filled: int, length: int, deadline: float) -> memoryview:
        self._broken = True  # unless all of it comes
        while filled < length:
            if not (count := self._wire.read_into(self._memory[filled:length], deadline)):
                raise self._closed()
            filled += count
        self._broken = False
        return masking.unmasked(self._memory[:length])

    def _take(self, data: bytes | memoryview, deadline: float) -> None:
        if data:
            self._unframed += len(data)
            self._protocol.receive_data(data)  # type: ignore[arg-type]
        else:
            self._broken = True
            self._protocol.receive_eof()
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                self._opening = event
                continue
            self._unframed -= masking.masked_length(len(event.data))
            if event.opcode in (Opcode.BINARY, Opcode.TEXT, Opcode.CONT):
                self._assemble(event)
        try:
            self.flush(deadline)
        except OSError:  # what came before the failure can still be read
            self._broken = True

    def _assemble(self, frame: Frame) -> None:
        whole: bytes | bytearray | memoryview = frame.data
        if self._fragments is None:
            self._is_text = frame.opcode is Opcode.TEXT
            self._fragments = None if frame.fin else bytearray(whole)
        else:
            self._fragments += whole
            whole = self._fragments
        if frame.fin:
            self._fragments = None
            self._messages.append(str(whole, errors="replace") if self._is_text else whole)

    def _closed(self) -> ConnectionError:
        why = self._protocol.close_rcvd or self._protocol.close_sent
        return ConnectionError("the connection closed" + (f" with {why}" if why else ""))
