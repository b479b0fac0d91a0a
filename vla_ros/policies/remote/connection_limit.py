"""A limit on a server's connections, under which idle ones make room for new ones."""

import time

from websockets.asyncio.server import ServerConnection

from vla_ros.policies.remote.transport import abort


class ConnectionLimit:
    """When it is reached, a new connection replaces the one that has been idle longest.

    So dead and forgotten connections lock nobody out. While there is room, a client may pause for
    as long as it likes, which matters because openpi's cannot reconnect.

    Args:
        count: The most connections at a time.
        idle_s: A connection that has been idle for less than this keeps its place.
    """

    def __init__(self, count: int, idle_s: float) -> None:
        self._count = count
        self._idle_s = idle_s
        self._idle_since: dict[ServerConnection, float | None] = {}  # None while it is busy

    def admit(self, connection: ServerConnection) -> bool:
        """Return whether there was room for it, or room could be made."""
        now = time.monotonic()
        if len(self._idle_since) >= self._count:
            idle = {each: since for each, since in self._idle_since.items() if since is not None}
            oldest = min(idle, key=idle.__getitem__, default=None)
            if oldest is None or now - idle[oldest] < self._idle_s:
                return False
            abort(oldest)
            del self._idle_since[oldest]
        self._idle_since[connection] = now
        return True

    def remove(self, connection: ServerConnection) -> None:
        self._idle_since.pop(connection, None)

    def mark(self, connection: ServerConnection, *, busy: bool) -> None:
        """A busy connection waits for the model, and is never replaced."""
        if connection in self._idle_since:
            self._idle_since[connection] = None if busy else time.monotonic()

    def abort_all(self) -> None:
        for connection in self._idle_since:
            abort(connection)
