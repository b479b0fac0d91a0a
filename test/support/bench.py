"""A supervisor driving the simulated controller, whose reference is the independent check."""

import numpy as np

from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.link import Heartbeat
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, Supervisor
from vla_ros.sim.controller import TrajectoryController

from support.streams import MS, T0, make_config

CYCLE = 2 * MS


class Bench:
    """The arm follows its reference, `lag_cycles` late. Set an input to None to silence it.

    `wrench` may be a function of the arm's position. `slider` slows the controller as a UR's does.
    """

    def __init__(
        self, start=True, position=(0.0, 0.0), clock_offset_ns=0, config=None, **overrides
    ):
        self.config = config or make_config(**overrides)
        self.names = self.config.arm.joints
        self.supervisor = Supervisor(self.config)
        self.controller = TrajectoryController(self.names, np.array(position), True)
        self.now = T0
        self.path = [np.array(position)]
        self.joints, self.wrench, self.heartbeat = True, (3.0, 0, -20.0, 0, 0, 0), Heartbeat()
        self.slider, self.reports_slider, self.lag_cycles = 1.0, True, 0
        self.held_up, self.sag = False, 0.0
        self.transport_ns = lambda: 0
        self.lose = lambda: False
        self.sent, self.grips, self.streamed, self._in_flight = [], [], [], []
        self.clock_offset_ns = clock_offset_ns
        self.run(0.3)
        if start:
            self.supervisor.start(self.now)

    @property
    def state(self):
        return str(self.supervisor.status())

    @property
    def speed(self):
        return np.abs(self.path[-1] - self.path[-2]).max() / 0.002

    def derivative(self, order):
        """Return each joint's largest velocity, acceleration or jerk so far."""
        return np.abs(np.diff(self.path, order, axis=0)).max(axis=0) / 0.002**order

    def chunk(self, rows, age_ms=0, step_ms=100, joints=None):
        times = np.arange(1, len(rows) + 1) * step_ms * MS
        rows = np.array(rows, dtype=float)
        chunk = Trajectory(self.now - age_ms * MS, joints or self.names, times, rows)
        self.supervisor.on_chunk(chunk, self.now)
        self.update()

    def start_moving(self):
        self.chunk([[0.05 * step, 0] for step in range(1, 19)])
        self.run(0.4)
        assert self.speed > 0.4

    def jog(self, by):
        """Move the arm as a pendant would, and hand it back to the controller."""
        for position in self.path[-1] + np.linspace(0, by, 100):
            self.controller = TrajectoryController(self.names, position, True)
            self.run(0.004)
        self.run(0.2)

    def update(self):
        (command,) = self.supervisor.update(self.now)
        if command.trajectory is not None and self.config.arm.controller == "trajectory":
            self.sent.append(command.for_controller())
            message = standard.joint_trajectory("", 0, self.sent[-1]).deserialise()
            if not self.lose():
                self._in_flight.append((self.now + self.transport_ns(), message))
        if command.gripper is not None:
            self.grips.append((self.now, command.gripper))

    def run(self, seconds):
        for _ in range(round(seconds / 0.002)):
            self.path.append(self._reference())
            self.now += CYCLE
            if not self.held_up:
                self._sense()
                self._serve_timers()

    def _reference(self):
        if self.config.arm.controller == "forward":
            return np.array(self.streamed[-1][1]) if self.streamed else self.path[-1]
        there, position = self.now + self.clock_offset_ns, self.path[-1]
        while self._in_flight and self._in_flight[0][0] <= self.now:
            self.controller.receive(self._in_flight.pop(0)[1], there)
        if self.slider == 1:
            return self.controller.update(there, CYCLE, position, 0 * position)
        passed_ns = max(round(self.slider * CYCLE), 1)
        reference = self.controller.update(there, passed_ns, position, 0 * position)
        self.controller.postpone(CYCLE - passed_ns)
        return reference

    def _sense(self):
        sensors, stamp_ns = self.supervisor.sensors, self.now + self.clock_offset_ns
        position = self.path[max(len(self.path) - 1 - self.lag_cycles, 0)] - self.sag
        if self.joints:
            topic = self.config.joint_states["arm"].topic
            sensors.add_joints(topic, stamp_ns, self.names, position, self.now)
        if self.wrench:
            wrench = self.wrench(position) if callable(self.wrench) else self.wrench
            sensors.add_wrench(stamp_ns, wrench, self.now)
        if self.config.arm.speed_scaling_topic and self.reports_slider:
            self.supervisor.on_speed_scaling(0, 100 * self.slider, self.now)
        if self.heartbeat and self.now % (50 * MS) == 0:
            self.supervisor.on_heartbeat(self.heartbeat, self.now)

    def _serve_timers(self):
        if self.now % UPDATE_PERIOD_NS == 0 or self.supervisor.overloaded:
            self.update()
        arm = self.config.arm
        if arm.controller == "forward" and self.now % round(1e9 / arm.command_rate_hz) == 0:
            position = self.supervisor.stream(0, self.now)
            if position is not None:
                self.streamed.append((self.now, position))
