"""How clients share a server: a limited number of places, and turns at the model."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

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

    @contextmanager
    def busy(self, link: Link) -> Iterator[None]:
        """Inside, the link's thread must leave it to `poll`."""
        self._mark(link, None)
        try:
            yield
        finally:
            self._mark(link, time.monotonic())

    def poll(self, link: Link | None = None) -> None:
        """Poll one busy link, or all: openpi's client hangs up if its pings go unanswered."""
        with self._lock:
            for each in [link] if link else [k for k, at in self._idle_since.items() if at is None]:
                each.poll()

    def interrupt(self) -> None:
        with self._lock:
            for link in self._idle_since:
                link.interrupt()

    def _mark(self, link: Link, idle_since: float | None) -> None:
        with self._lock:
            if link in self._idle_since:
                self._idle_since[link] = idle_since


class Turns:
    """A lock that is given in the order in which it was asked for."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def __enter__(self) -> None:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket)

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()
