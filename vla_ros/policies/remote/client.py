"""Requests and replies over a connection that is made again whenever it is in doubt.

The protocol numbers nothing. So a connection on which an answer is owed is never used again, and
a late answer cannot be taken for a later request's.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from vla_ros.errors import InputError, ServerError
from vla_ros.policies.remote.codec import Encoder, decode
from vla_ros.policies.remote.connect import Dialler
from vla_ros.policies.remote.link import Link, Received

_log = logging.getLogger(__name__)
_RETRY_S = 0.1
_MAX_QUOTE = 400

Message = dict[Any, Any]


class Client:
    """`greet` is given the metadata of each new connection, and raises to refuse the server."""

    def __init__(self, dialler: Dialler, greet: Callable[[Message], None]) -> None:
        self._dialler, self._greet, self.name = dialler, greet, dialler.name
        self._link: Link | None = None
        self._lock = threading.Lock()
        self._encode, self._closed = Encoder(), False

    def wait_for_server(self, timeout_s: float) -> None:
        deadline, reason = time.monotonic() + timeout_s, ""
        while True:
            try:
                self._connect(deadline)
                return
            except OSError as error:
                said = bool(reason)
                if not (said and isinstance(error, TimeoutError)):
                    reason = _why(error)
                if time.monotonic() + _RETRY_S >= deadline:
                    raise ServerError(
                        f"No policy server answered at {self.name} within {timeout_s:g} s: "
                        f"{reason}. Start one, check the address, or raise the option "
                        "first_timeout_s."
                    ) from error
                if not said:
                    _log.warning("Waiting up to %g s for %s: %s.", timeout_s, self.name, reason)
            time.sleep(_RETRY_S)

    def ask(self, request: Mapping[str, Any], timeout_s: float) -> Message:
        """Return the reply within `timeout_s`, a new connection included, or raise ServerError."""
        deadline = time.monotonic() + timeout_s
        if not self._lock.acquire(timeout=timeout_s):
            raise ServerError(f"The connection to {self.name} was busy for {timeout_s:g} s.")
        try:
            with self._encode(request) as data:
                return self._read(self._exchange(data, deadline), "reply")
        except BaseException as error:
            self._encode = Encoder()  # the traceback may hold a view of the old one's memory
            self._drop()
            if isinstance(error, TimeoutError):
                raise ServerError(f"{self.name} gave no answer in {timeout_s:g} s.") from error
            if isinstance(error, OSError):
                raise ServerError(f"No answer from {self.name}: {_why(error)}.") from error
            raise
        finally:
            self._lock.release()

    def close(self) -> None:
        """From any thread. A request that is waiting fails."""
        self._closed = True
        if self._lock.acquire(blocking=False):
            self._drop()
            self._lock.release()
        elif link := self._link:
            link.interrupt()

    def _exchange(self, data: memoryview, deadline: float) -> Received:
        if link := self._link:
            link.poll()
            try:
                if not link.unread:
                    link.send(data, deadline)
                    return link.receive(deadline)
            except TimeoutError:
                raise
            except OSError:  # closed while idle, perhaps; a request changes nothing on a server
                pass
        link = self._connect(deadline)
        link.send(data, deadline)
        return link.receive(deadline)

    def _connect(self, deadline: float) -> Link:
        self._drop()
        try:
            if not self._closed:
                self._link = self._dialler.dial(deadline)
            if self._closed or self._link is None:
                raise ServerError(f"The connection to {self.name} has been closed.")
            self._greet(self._read(self._link.receive(deadline), "metadata"))
            return self._link
        except BaseException:
            self._drop()
            raise

    def _read(self, data: Received, kind: str) -> Message:
        if isinstance(data, str):  # openpi sends a whole traceback
            last_line = data.strip().rpartition("\n")[2]
            raise ServerError(f"{self.name} reports: {_printable(last_line)}")
        try:
            return decode(data)
        except InputError as error:
            raise ServerError(f"The {kind} of {self.name} is unusable: {error}.") from error

    def _drop(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()


def _why(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "it does not respond"
    return _printable(error.strerror or str(error))


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:_MAX_QUOTE])
