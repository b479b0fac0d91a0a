"""The thread that sends a forward controller its positions.

A timer would wait for whatever else the node is doing, and planning takes longer than a cycle.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from rclpy.node import Node

from vla_ros.arrays import Array
from vla_ros.motion.controller.forward import ForwardOutput
from vla_ros.nodes.common.runtime import clock_of

# So that `close` is noticed soon.
_LONGEST_SLEEP_S = 0.1
# Simulated time may run at any pace, so it is looked at this often.
_SIMULATED_SLEEP_S = 0.0005
# Of a period, between two positions. One that went out late may count in the next cycle, and if
# its successor did too, the arm would be given a double step.
_LEAST_GAP_SHARE = 0.6
# Below the 50 of ros2_control's own loop.
_REAL_TIME_PRIORITY = 40


class PositionStream:
    def __init__(self, node: Node, output: ForwardOutput, send: Callable[[Array], None]) -> None:
        self._output, self._send, self._now_ns = output, send, clock_of(node)
        simulated = node.get_parameter("use_sim_time").value
        self._simulated = simulated
        self._steady_ns = self._now_ns if simulated else time.monotonic_ns
        self._longest_sleep_s = _SIMULATED_SLEEP_S if simulated else _LONGEST_SLEEP_S
        self._has_plan, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="positions", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Call after each new plan."""
        self._has_plan.set()

    def close(self) -> None:
        self._closing = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        output, sent_ns = self._output, 0
        with suppress(PermissionError):  # as for ros2_control, it takes an rtprio limit
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_REAL_TIME_PRIORITY))
        while self._has_plan.wait() and not self._closing:
            self._has_plan.clear()
            due_ns = self._steady_ns()
            while output.sending and not self._closing:
                due_ns = output.next_due_ns(due_ns, self._now_ns(), self._steady_ns())
                # More than two periods ahead, simulated time has started again.
                while 0 < (left_ns := due_ns - self._steady_ns()) <= 2 * output.period_ns:
                    time.sleep(min(left_ns / 1e9, self._longest_sleep_s))
                    if self._closing:
                        return
                due_ns = min(due_ns, self._steady_ns())
                if due_ns - sent_ns < _LEAST_GAP_SHARE * output.period_ns and not self._simulated:
                    continue
                if (position := output.next_position(self._steady_ns())) is not None:
                    self._send(position)
                    sent_ns = self._steady_ns()
