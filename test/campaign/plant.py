"""One arm behind its controller: it lags its reference, meets things, and has noisy sensors."""

import numpy as np

from campaign.geometry import HOME, JOINTS
from campaign.record import OPEN_M
from campaign.scenario import MAX_FORCE_N, MAX_TORQUE_NM
from vla_ros.messages.inputs import nanoseconds
from vla_ros.sim.controller import TrajectoryController

_FINGER_SPEED = 0.2
_WALL_DEPTH = 0.05  # radians into a wall of stiffness 1 at which the force reaches its limit
_NOISE = np.array([5e-5] * 6 + [1.0] * 3 + [0.05] * 3)


class Plant:
    def __init__(self, index, scenario, events, record):
        self.position, self.finger, self.finger_target = HOME.copy(), OPEN_M, OPEN_M
        self.scale = 1.0
        self._scenario, self._events, self._record = scenario, events, record
        self._faults = [fault for fault in scenario.faults if fault.target == index]
        self._rng = np.random.default_rng([scenario.seed, index])
        self._bias = self._rng.uniform(-1, 1, 6) * ([40] * 3 + [3] * 3)
        self._reference, self._velocity = HOME.copy(), np.zeros(6)
        self._controller = TrajectoryController(JOINTS[index], HOME.copy(), True)
        self._follow = 1 - np.exp(-scenario.cycle_s / scenario.lag_s)
        self._time_ns, self._played_s, self._has_new = 0, 0.0, False
        self._walls = {}

    def receive(self, message, sent):
        now_ns, behind_s = self._events.clock_ns("driver"), None
        if self._scenario.forward:
            self._reference = np.array(message)
        elif reason := self._controller.receive(message, now_ns):
            sent.rejections.append(reason)
        else:
            self._has_new = True
        if not self._scenario.forward and (stamp_ns := nanoseconds(message.header.stamp)):
            behind_s = (now_ns - stamp_ns) / 1e9
        sent.arrivals.append((self._events.t, behind_s))

    def cycle(self):
        """Run one control cycle. Return the joints, the wrench, and the contact over its limit."""
        scenario, t = self._scenario, self._events.t
        faults = [fault for fault in self._faults if fault.on(t)]
        self.scale = next((f.amount for f in faults if f.kind == "slider"), scenario.slider or 1.0)
        if not any(fault.kind == "blocked" for fault in faults):
            self._velocity = self._follow * (self._reference - self.position) / scenario.cycle_s
            self.position = self.position + self._velocity * scenario.cycle_s
        most = _FINGER_SPEED * scenario.cycle_s
        self.finger += min(max(self.finger_target - self.finger, -most), most)
        self._record.cycles.append((t, self._played_s, self._reference, self.position))
        self._record.fingers.append(self.finger)
        self._run_controller()

        force = sum(self._force(fault) for fault in faults)
        torque = sum(fault.amount for fault in faults if fault.kind == "twist")
        noise = _NOISE * self._rng.standard_normal(12)
        wrench = (self._bias + noise[6:]).tolist()
        wrench[2] += force * MAX_FORCE_N
        wrench[3] += torque * MAX_TORQUE_NM
        return self.position + noise[:6], tuple(wrench), max(force, torque)

    def _run_controller(self):
        """As on Jazzy, trajectory time runs at the slider's pace, and each message resets it."""
        period_ns = round(self._scenario.cycle_s * self.scale * 1e9)
        self._played_s += period_ns / 1e9
        if self._scenario.forward:
            return
        period_ns = max(period_ns, 1)  # a paused controller still takes up new messages
        if self._has_new:
            self._time_ns, self._has_new = self._events.clock_ns("driver"), False
        self._reference = self._controller.update(
            self._time_ns, period_ns, self.position, self._velocity
        )
        self._time_ns += period_ns

    def _force(self, fault):
        """A wall appears just ahead of the arm, across its way."""
        if fault.kind != "wall":
            return fault.amount * (fault.kind == "spike")
        if fault not in self._walls:
            way = self._velocity + 1e-6
            self._walls[fault] = (self.position, way / np.linalg.norm(way))
        place, normal = self._walls[fault]
        return fault.amount * max(float((self.position - place) @ normal), 0.0) / _WALL_DEPTH
