"""How clients share a server: a limited number of places, and turns at the model."""

import threading
import time
from collections import deque

from vla_ros.policies.remote.link import Link


class Places:
    """When all are taken, a newcomer gets the one that has been idle longest, past `idle_s`.

    So dead and forgotten connections lock nobody out, and while there is room a client that cannot
    reconnect, as openpi's cannot, may pause for as long as it likes.
    """

    def __init__(self, count: int, idle_s: float) -> None:
        self._count, self._idle_s = count, idle_s
        self._idle_since: dict[Link, float | None] = {}
        self._lock = threading.Lock()

    def take(self, link: Link) -> bool:
        now = time.monotonic()
        with self._lock:
            if len(self._idle_since) >= self._count:
                idle = {each: at for each, at in self._idle_since.items() if at is not None}
                oldest = min(idle, key=idle.__getitem__, default=None)
                if oldest is None or now - idle[oldest] < self._idle_s:
                    return False
                oldest.interrupt()
                del self._idle_since[oldest]
            self._idle_since[link] = now
            return True

    def leave(self, link: Link) -> None:
        with self._lock:
            self._idle_since.pop(link, None)

    def mark(self, link: Link, *, busy: bool) -> None:
        """While a link is busy, its thread must leave it to `poll`."""
        with self._lock:
            if link in self._idle_since:
                self._idle_since[link] = None if busy else time.monotonic()

    def poll(self, link: Link | None = None) -> None:
        """Poll one busy link, or all: openpi's client hangs up if its pings go unanswered."""
        with self._lock:
            for each in [link] if link else [k for k, at in self._idle_since.items() if at is None]:
                each.poll()

    def interrupt(self) -> None:
        with self._lock:
            for link in self._idle_since:
                link.interrupt()


class Turns:
    """A lock that is given in the order in which it was asked for."""

    def __init__(self) -> None:
        self._queue: deque[threading.Lock] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        ticket = threading.Lock()
        with self._lock:
            if self._queue:
                ticket.acquire()  # for the one ahead to release
            self._queue.append(ticket)
        ticket.acquire()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._queue.popleft()
            if self._queue:
                self._queue[0].release()
