"""Records what the real controllers put out. Messages are decoded only when they are asked for."""

from dataclasses import dataclass

import numpy as np
from control_msgs.msg import JointTrajectoryControllerState
from pal_statistics_msgs.msg import StatisticsNames, StatisticsValues
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64MultiArray

from vla_ros.launching.ros2_control import CONTROLLER, MANAGER
from vla_ros.messages.inputs import nanoseconds
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.cell import ARM_JOINTS
from vla_ros.sim.controller_cycles import Cycle, CycleMeter

FORWARD = "forward_position_controller"
_EVERY_MESSAGE = QoSProfile(depth=4000, reliability=ReliabilityPolicy.BEST_EFFORT)


def record(node, kind, topic):
    """Return a list to which the node's `poll` adds each message, serialised."""
    kept = []
    subscription = node.create_subscription(
        kind, topic, lambda data: kept.append(data), _EVERY_MESSAGE, raw=True
    )
    node.polled += (subscription,)
    return kept


class TrajectoryRecord:
    """The trajectory controller's output, from its controller_state."""

    def __init__(self, node):
        topic = f"/{CONTROLLER}/controller_state"
        self.messages = record(node, JointTrajectoryControllerState, topic)

    def states(self, last=None):
        kept = self.messages[-last:] if last else self.messages
        return [deserialize_message(data, JointTrajectoryControllerState) for data in kept]

    def cycles(self):
        kind = JointTrajectoryControllerState
        return [Cycle.from_state(deserialize_message(data, kind)) for data in self.messages]

    def meter(self):
        first, *rest = self.cycles()
        meter = CycleMeter(first)
        for cycle in rest:
            meter.add_cycle(cycle)
        return meter

    def clear(self):
        self.messages.clear()


def describe_peaks(meter):
    stamped = meter.by_stamps
    return (
        f"in trajectory time {meter.peak_velocity:.3f} rad/s and {meter.peak_acceleration:.2f} "
        f"rad/s²; by the stamps {stamped.peak_velocity:.3f} rad/s and "
        f"{stamped.peak_acceleration:.1f} rad/s², with up to {meter.peak_slip_ns / 1e3:.0f} µs of "
        "clock jitter in a cycle"
    )


@dataclass(frozen=True)
class ForwardFigures:
    """Counts are of the cycles in which the arm was being moved. Velocities are in rad/s.

    Attributes:
        missed: Cycles that had no new position.
        leaps: Cycles that went on by more positions than periods had passed.
        overruns: Cycles that the manager itself began over half a period late, or did not report.
        peak_velocity: A cycle's step, over the whole number of periods since the last.
        stamped_peak_velocity: The same step, over the time between the two stamps.
        sent_peak_velocity: The step from one position that was sent to the next, over a period.
    """

    cycles: int
    missed: int
    leaps: int
    overruns: int
    peak_velocity: float
    stamped_peak_velocity: float
    sent_peak_velocity: float


class ForwardRecord:
    """A forward controller publishes nothing, but the manager shows its command interfaces."""

    def __init__(self, node, rate_hz):
        self._period_s, self._names = 1 / rate_hz, {}
        topic = f"/{MANAGER}/introspection_data"
        self.messages = record(node, StatisticsValues, f"{topic}/values")
        self._commands = record(node, Float64MultiArray, f"/{FORWARD}/commands")
        node.create_subscription(StatisticsNames, f"{topic}/names", self._on_names, latched(10))

    def _on_names(self, message):
        self._names[message.names_version] = list(message.names)

    def outputs(self):
        """Return each cycle's stamp in nanoseconds, and its positions as (cycles, joints)."""
        stamps_ns, rows = [], []
        wanted = [f"command_interface.{joint}/position" for joint in ARM_JOINTS]
        for data in self.messages:
            message = deserialize_message(data, StatisticsValues)
            values = dict(zip(self._names.get(message.names_version, ()), message.values))  # noqa: B905
            row = [values.get(name, np.nan) for name in wanted]
            if np.isfinite(row).all():
                stamps_ns.append(nanoseconds(message.header.stamp))
                rows.append(row)
        return np.array(stamps_ns), np.array(rows)

    def figures(self):
        stamps_ns, outputs = self.outputs()
        sent = np.array([deserialize_message(d, Float64MultiArray).data for d in self._commands])
        sent_steps = np.abs(np.diff(sent, axis=0)).max(axis=1)
        sent = sent[np.r_[True, sent_steps > 0]]
        numbers = {row.tobytes(): number for number, row in enumerate(sent)}
        advances = np.diff([numbers.get(row.tobytes(), np.nan) for row in outputs])
        gaps_s, steps = np.diff(stamps_ns) / 1e9, np.abs(np.diff(outputs, axis=0)).max(axis=1)
        periods = np.maximum(np.round(gaps_s / self._period_s), 1)
        moved = np.flatnonzero(steps)
        moving = slice(moved[0], moved[-1] + 1)
        return ForwardFigures(
            cycles=len(steps[moving]),
            missed=int((steps[moving] == 0).sum()),
            leaps=int((advances > periods).sum()),
            overruns=int((periods[moving] > 1).sum()),
            peak_velocity=float((steps / (periods * self._period_s)).max()),
            stamped_peak_velocity=float((steps / gaps_s).max()),
            sent_peak_velocity=float(sent_steps.max() / self._period_s),
        )

    def clear(self):
        self.messages.clear()
        self._commands.clear()
