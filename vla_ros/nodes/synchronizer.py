"""The timeline as the last stage of a message_filters chain."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Platform
from vla_ros.errors import ConfigError, MessageError
from vla_ros.messages.images import decode_image
from vla_ros.messages.inputs import ImageDecoder, Inputs, timeline_inputs
from vla_ros.nodes.polling import PollingNode
from vla_ros.nodes.runtime import clock_of, every
from vla_ros.nodes.subscriptions import Filters, Subscriptions, message_filters
from vla_ros.timeline import Snapshot, Timeline

_RETRY_S, _MAX_RETRIES = 0.001, 30
_Base: Any = object if message_filters is None else message_filters.SimpleFilter


class Synchronizer(_Base):
    """Subscribes to the timeline's inputs, and gives each snapshot to `callback`.

    Where message_filters is installed this is one of its filters, and `registerCallback` adds
    further listeners. `tap` may wrap the readers of the cameras, whose topics it is given.
    """

    def __init__(
        self,
        node: PollingNode,
        timeline: Timeline,
        config: Platform,
        callback: Callable[[Snapshot], None],
        filters: Filters | None = None,
        tap: Callable[[Inputs, Iterable[str]], Inputs] = lambda inputs, cameras: inputs,
    ) -> None:
        super().__init__()
        self.timeline = timeline
        self._emit = callback
        if message_filters is not None:
            self.registerCallback(callback)
            self._emit = self.signalMessage
        decode = _cv_bridge_decoder() if config.image_decoder == "cv_bridge" else decode_image
        inputs = tap(timeline_inputs(timeline, decode), timeline.cameras)
        fast = [*config.joint_states.values(), *([config.force] if config.force else [])]
        self._subscriptions = Subscriptions(node, inputs, fast, self.advance, filters)
        self._node, self._now_ns = node, clock_of(node)
        self._retry = every(node, _RETRY_S, self.advance)
        self._retries = 0

    def advance(self) -> None:
        """Runs after each image. Call it from a timer too, so that waits end during silence."""
        self._node.poll()
        for snapshot in self.timeline.advance(self._now_ns()):
            self._emit(snapshot)
        # The last samples are usually a millisecond away, but their stream may have stalled.
        self._retries = self._retries + 1 if self.timeline.awaits_only_arm else 0
        if 0 < self._retries <= _MAX_RETRIES:
            self._retry.reset()
        elif not self._retry.is_canceled():
            self._retry.cancel()

    def close(self) -> None:
        self._subscriptions.close()
        self._node.destroy_timer(self._retry)


def _cv_bridge_decoder() -> ImageDecoder:
    try:
        from cv_bridge import CvBridge
    except ImportError as error:
        raise ConfigError(
            f"image_decoder is cv_bridge, which does not import ({error}). Install it, "
            "or remove the setting to use the built-in decoder."
        ) from error
    bridge = CvBridge()

    def decode(message: Any) -> NDArray[np.uint8]:
        convert = (
            bridge.compressed_imgmsg_to_cv2 if hasattr(message, "format") else bridge.imgmsg_to_cv2
        )
        try:
            return np.asarray(convert(message, "rgb8"))
        except Exception as error:
            raise MessageError(f"cv_bridge failed ({error}); try image_decoder: builtin") from error

    return decode
