"""Starts, spins and stops a node."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rclpy.clock import Clock, ClockType
from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.timer import Timer

from vla_ros.errors import VlaRosError, naming_missing_extras
from vla_ros.launching.description import ENDS_WITH_PARENT, EXPLAINED_STATUS
from vla_ros.launching.fastdds import Needs
from vla_ros.launching.signals import ending_signals
from vla_ros.nodes.common.middleware import CARRIES_IMAGES
from vla_ros.nodes.common.middleware import ros_context as ros_context
from vla_ros.nodes.common.parameters import check_parameter_files

# How long a spin may wait before it looks for a signal.
_TIMEOUT_S = 0.1
# While simulated time stands still, the timers run this often in real time.
_STANDSTILL_S = 0.2
# A simulator may take this long to start, before a missing /clock is worth a warning.
_CLOCK_PATIENCE_S = 15.0
# A smaller change in the system clock's offset is not taken for a step.
_LEAST_STEP_NS = 5_000_000

Stopped = Callable[[], bool]


def latched(depth: int = 1) -> QoSProfile:
    """Return the QoS of a topic whose last messages also reach those who subscribe later."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def clock_of(node: Node) -> Callable[[], int]:
    """Return the node's clock in nanoseconds. rclpy's own is too slow to read for every sample."""
    if node.get_parameter("use_sim_time").value:
        now = node.get_clock().handle.get_now
        return lambda: int(now().nanoseconds)
    return time.time_ns


def every(node: Node, period_s: float, callback: Callable[[], None]) -> Timer:
    """Make a timer on the node's time: simulated time with `use_sim_time`, and else real time."""
    if node.get_parameter("use_sim_time").value:
        return node.create_timer(period_s, callback)
    return every_real(node, period_s, callback)


def every_real(node: Node, period_s: float, callback: Callable[[], None]) -> Timer:
    """Make a timer on real time. One on the system's clock would sleep while that is set back."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


class SteppedClock:
    """A node's clock that calls `on_step(step_ns, now_ns)` when the system's time has been set.

    To the clock alone, a step forwards looks the same as a process that was held up.
    """

    def __init__(self, node: Node, on_step: Callable[[int, int], None]) -> None:
        self._read, self._on_step = clock_of(node), on_step
        self._simulated = bool(node.get_parameter("use_sim_time").value)
        self._offset_ns: int | None = None

    def __call__(self) -> int:
        before_ns, now_ns, after_ns = time.monotonic_ns(), self._read(), time.monotonic_ns()
        if self._simulated:
            return now_ns
        if after_ns - before_ns > _LEAST_STEP_NS // 4:  # held up between the readings
            return self()
        known_ns, self._offset_ns = self._offset_ns, now_ns - after_ns
        if known_ns is not None and abs(self._offset_ns - known_ns) > _LEAST_STEP_NS:
            self._on_step(self._offset_ns - known_ns, now_ns)
        return now_ns


def make_executor(kind: str = "auto") -> Executor:
    """`auto` is the EventsExecutor where there is one (not on Humble); it costs far less CPU."""
    if kind == "auto":
        try:
            from rclpy.experimental import EventsExecutor
        except ImportError:
            pass
        else:
            return EventsExecutor()
    return SingleThreadedExecutor()


def spin(node: Node, executor_kind: str, until: Callable[[], bool]) -> None:
    """Run a node's callbacks until `until` returns true. `executor_kind` is the config's."""
    executor = make_executor(executor_kind)
    executor.add_node(node)
    standstill = _Standstill(node) if node.get_parameter("use_sim_time").value else None
    try:
        # The EventsExecutor's own spin() never returns to Python to see a signal.
        while not until():
            executor.spin_once(timeout_sec=_TIMEOUT_S)
            if standstill is not None:
                standstill.serve_timers()
    finally:
        executor.remove_node(node)


class _Standstill:
    """Runs a node's timers now and then while simulated time stands still, as in a paused bag.

    The node then still finds its publishers and says how it is. No time passes for its rules.
    """

    def __init__(self, node: Node) -> None:
        self._node, self._now_ns = node, clock_of(node)
        self._seen_ns, self._look_at_s = -1, 0.0
        self._warn_at_s = time.monotonic() + _CLOCK_PATIENCE_S

    def serve_timers(self) -> None:
        if time.monotonic() < self._look_at_s:
            return
        self._look_at_s = time.monotonic() + _STANDSTILL_S
        before_ns, self._seen_ns = self._seen_ns, self._now_ns()
        if before_ns != self._seen_ns:
            return
        if self._seen_ns == 0 and time.monotonic() > self._warn_at_s:
            self._warn_at_s = float("inf")
            self._node.get_logger().warning(
                "use_sim_time is true, but no time has come on /clock. Start the simulator, or set "
                "it to false."
            )
        for timer in list(self._node.timers):
            if timer.clock is self._node.get_clock() and not timer.is_canceled():
                timer.callback()


def own_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse what comes before --ros-args, and hide it from ROS, which might find a rule in it."""
    end = [*sys.argv, "--ros-args"].index("--ros-args")
    arguments = parser.parse_args(sys.argv[1:end])
    del sys.argv[1:end]
    return arguments


def run_node(
    name: str,
    body: Callable[[Stopped], None],
    needs: Needs = CARRIES_IMAGES,
    around: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> None:
    """Be a node's `main`.

    Args:
        name: For its errors.
        body: Must return once its argument tells of a signal to end, or of the launch's end.
        needs: What the transports are chosen by.
        around: Gives a context that is entered before ROS starts, and left after it has ended.
    """
    # A handler must take no lock, as setting an Event does: the next signal can interrupt it.
    signals: list[int] = []
    for number in ending_signals():
        signal.signal(number, lambda received, _: signals.append(received))
    parent = os.getppid() if os.environ.pop(ENDS_WITH_PARENT, "") else None
    try:
        check_parameter_files(name, sys.argv)
        with around(), naming_missing_extras(), ros_context(needs=needs):
            body(lambda: bool(signals) or (parent is not None and os.getppid() != parent))
    except VlaRosError as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(EXPLAINED_STATUS)
