"""Answers service calls without waiting for a client that is slow, frozen or gone.

A request can arrive before DDS has matched its client's side of the reply. rmw_fastrtps would wait
100 ms for that, with the GIL held. Our profile has it give up at once, and the reply is kept here.
"""

import time
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

# How long a reply is tried again. Discovery on a busy machine takes a second or two.
_PATIENCE_S = 5.0
# Beyond this many, the oldest is dropped.
_MAX_WAITING = 32
# An attempt that took longer was not governed by our profile, and is not repeated.
_PROMPT_S = 0.09
_UNMATCHED = "failed to send response"


class Replies:
    """Make it once the node has all its services, and before it is added to an executor."""

    def __init__(self, node: Node) -> None:
        self._waiting: deque[tuple[float, Callable[[], None]]] = deque(maxlen=_MAX_WAITING)
        # A warning is all that rclpy says of a reply that was not sent.
        warnings.filterwarnings("error", _UNMATCHED, RuntimeWarning)
        for service in node.services:
            service.send_response = partial(self._send, service.send_response)

    def retry(self) -> None:
        """Try one reply again, since an attempt may take a millisecond."""
        if self._waiting:
            self._attempt(*self._waiting.popleft())

    def _send(self, send: Callable[[Any, Any], None], response: Any, header: Any) -> None:
        self._attempt(time.monotonic() + _PATIENCE_S, partial(send, response, header))

    def _attempt(self, until_s: float, send: Callable[[], None]) -> None:
        began_s = time.monotonic()
        try:
            send()
        except Exception as error:  # rclpy's releases wrap that warning in different errors
            if _UNMATCHED not in f"{error} {error.__cause__}":
                raise
            if time.monotonic() < min(until_s, began_s + _PROMPT_S):
                self._waiting.append((until_s, send))
