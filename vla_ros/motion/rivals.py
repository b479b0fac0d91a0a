"""Tells two live nodes of one kind from one that has replaced the other."""

from collections import deque

# Many heartbeats, so that nothing can start between two of a rival's.
_LASTS_NS = 1_000_000_000
# More than the nodes that anyone starts by mistake.
_REMEMBERED = 16


class Rivals:
    """A node that has been replaced is never heard again. So one that is heard again is a rival.

    ROS's graph would not do: it lists a killed node for many seconds more.
    """

    def __init__(self) -> None:
        self._senders: deque[str] = deque(maxlen=_REMEMBERED)
        self._both_heard_ns: int | None = None

    def on_heartbeat(self, sender: str, now_ns: int) -> None:
        """A sender that is heard again after another shows two. A restart does not."""
        if self._senders and self._senders[-1] == sender:
            return
        if sender in self._senders:
            self._senders.remove(sender)
            self._both_heard_ns = now_ns
        self._senders.append(sender)

    def present(self, now_ns: int) -> bool:
        return self._both_heard_ns is not None and abs(now_ns - self._both_heard_ns) < _LASTS_NS
