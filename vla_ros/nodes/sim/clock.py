"""The simulated cell as the source of ROS's simulated time."""

import time
from collections.abc import Iterator

from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from vla_ros.names import CLOCK
from vla_ros.sim.cell import STEP_NS

# Real time that is made up for after a delay. Any more is let go, and the clock runs slow: a longer
# burst would pass before the other nodes could answer.
_MAX_CATCH_UP_S = 0.01


class CellClock:
    """Counts from zero in physics steps, and publishes each on /clock.

    Attributes:
        now_ns: The simulated time.
        step_s: The real time that one step takes.
    """

    def __init__(self, node: Node, real_time_factor: float) -> None:
        self.now_ns = 0
        self.step_s = STEP_NS / 1e9 / real_time_factor
        self._node = node
        self._publisher = None
        self._message = Clock()
        self._next_step_s = 0.0

    @property
    def started(self) -> bool:
        """Until then it has no publisher, so a cell that is refused disturbs no running one."""
        return self._publisher is not None

    def steps_due(self) -> Iterator[int]:
        """Take each step whose real time has come: publish the new time, and yield it."""
        publisher = self._publisher or self._node.create_publisher(Clock, CLOCK, 1)
        self._publisher, now_s = publisher, time.monotonic()
        self._next_step_s = max(self._next_step_s, now_s - _MAX_CATCH_UP_S)
        while self._next_step_s <= now_s:
            self._next_step_s += self.step_s
            self.now_ns += STEP_NS
            stamp = self._message.clock
            stamp.sec, stamp.nanosec = divmod(self.now_ns, 1_000_000_000)
            publisher.publish(self._message)
            yield self.now_ns
