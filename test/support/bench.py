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
    """The arm follows its reference exactly. Set an input to None to silence it."""

    def __init__(self, start=True, position=(0.0, 0.0), clock_offset_ns=0, **overrides):
        self.config = make_config(**overrides)
        self.supervisor = Supervisor(self.config)
        self.controller = TrajectoryController(("a", "b"), np.array(position), True)
        self.now = T0
        self.path = [np.array(position)]
        self.joints, self.wrench, self.heartbeat = True, (3.0, 0, -20.0, 0, 0, 0), Heartbeat()
        self.transport_ns = lambda: 0
        self.lose = lambda: False
        self.sent, self.grips, self._in_flight = [], [], []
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

    def chunk(self, rows, age_ms=0, step_ms=100, joints=("a", "b")):
        times = np.arange(1, len(rows) + 1) * step_ms * MS
        chunk = Trajectory(self.now - age_ms * MS, joints, times, np.array(rows, dtype=float))
        self.supervisor.on_chunk(chunk, self.now)
        self.update()

    def start_moving(self):
        self.chunk([[0.05 * step, 0] for step in range(1, 19)])
        self.run(0.4)
        assert self.speed > 0.4

    def update(self):
        (command,) = self.supervisor.update(self.now)
        if command.trajectory is not None:
            self.sent.append(command.for_controller())
            message = standard.joint_trajectory("", 0, self.sent[-1]).deserialise()
            if not self.lose():
                self._in_flight.append((self.now + self.transport_ns(), message))
        if command.gripper is not None:
            self.grips.append((self.now, command.gripper))

    def run(self, seconds):
        sensors = self.supervisor.sensors
        for _ in range(round(seconds / 0.002)):
            there = self.now + self.clock_offset_ns
            while self._in_flight and self._in_flight[0][0] <= self.now:
                self.controller.receive(self._in_flight.pop(0)[1], there)
            self.path.append(self.controller.update(there, CYCLE, self.path[-1], np.zeros(2)))
            self.now += CYCLE
            if self.joints:
                sensors.add_joints("/joints", there + CYCLE, ("a", "b"), self.path[-1], self.now)
            if self.wrench:
                sensors.add_wrench(there + CYCLE, self.wrench, self.now)
            if self.heartbeat and self.now % (50 * MS) == 0:
                self.supervisor.on_heartbeat(self.heartbeat, self.now)
            if self.now % UPDATE_PERIOD_NS == 0 or self.supervisor.overloaded:
                self.update()
