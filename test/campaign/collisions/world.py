"""Plays a scenario: the real supervisor between a scripted policy and arms that lag."""

from functools import partial

import numpy as np

from campaign.collisions.robot import FINGERS, JOINTS, MAX_FORCE_N
from campaign.collisions.scenario import CLOSED_M, START_S
from campaign.network import Events, Link
from vla_ros.messages import standard
from vla_ros.messages.status import HEARTBEAT_PERIOD_NS, Heartbeat
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.controller.output import ControllerReport
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError, Supervisor
from vla_ros.sim.controller import TrajectoryController

_STEPS_S = 0.1 * np.arange(1, 9)
_FINGER_SPEED = 0.2
_LOOPBACK_S = 0.0002
# Less than this in a cycle, and the judge's last answer stands.
_UNMOVED = 1e-7


class World:
    """One scenario's robot, policy and motion_node. It ends early once something has touched.

    Attributes:
        pose: (arms, 7): where the joints and the fingers truly are.
        nearest: For each (family, body, body), the least distance in m, and when it was.
        states: Each new (time, state, reason).
        refusals: Each request that was refused, with the reason.
        moved_rad: The furthest that a joint has been from its start, looked at every 0.1 s.
        slowed: Whether the supervisor has said that it slows an arm.
    """

    def __init__(self, scene, scenario, config, judge):
        self._scene, self._scenario, self._judge = scene, scenario, judge
        self._events = events = Events({"host": 0.0})
        self._rng = rng = np.random.default_rng([21, scenario.seed])
        self.supervisor = Supervisor(config)
        self.pose = np.column_stack([scenario.start, rng.uniform(0, CLOSED_M, scene.arms)])
        self.nearest, self.states, self.refusals = {}, [], []
        self.moved_rad, self.slowed = 0.0, False
        self._targets, self._judged = self.pose.copy(), self.pose + 1
        self._follow = 1 - np.exp(-scene.cycle_s / scene.lags_s[: scene.arms, None])
        self._names = [(*JOINTS[arm], FINGERS[arm]) for arm in range(scene.arms)]
        self._controllers, self._links = [], []
        self._streaming, self._last_sent = [False] * scene.arms, [(None, None)] * scene.arms
        self._feedback, self._state_ns = scene.feedback and not scene.forward, None
        for arm, start in enumerate(scenario.start):
            controller = TrajectoryController(
                JOINTS[arm], start, round(scene.cycle_s * 1e9), scene.variant
            )
            controller.scaling = scene.slider or 1.0
            self._controllers.append(controller)
            delay_s = _LOOPBACK_S if scene.forward else 0.0005
            receive = partial(self._receive, arm)
            self._links.append(Link(f"commands{arm}", scenario, events, receive, delay_s))
            report = ControllerReport(
                publishes_state=self._feedback, rate_hz=round(1 / scene.cycle_s)
            )
            self.supervisor.on_controller_report(arm, report, events.clock_ns())
        self._schedule()

    def play(self):
        """Run to the scenario's end, and on from there until the arms have been stopped."""
        scenario, events, t = self._scenario, self._events, 0.0
        while not self.touched:
            before = self.pose.copy()
            events.run(t := t + 0.1)
            away = float(np.abs(self.pose[:, :6] - scenario.start).max())
            self.moved_rad = max(self.moved_rad, away)
            still = np.abs(self.pose - before).max() < 1e-4
            last_call_s = scenario.event_s + (0.75 if scenario.event == "back_off" else 0.05)
            if t > last_call_s and still and not self.supervisor.active:
                break
            if t > scenario.duration_s and still:
                break
            if t > scenario.duration_s:
                self._call("stop")

    @property
    def touched(self):
        return any(distance <= 0 for distance, _ in self.nearest.values())

    def _schedule(self):
        scenario, events, rng = self._scenario, self._events, self._rng
        for period_s, action in (
            (self._scene.cycle_s, self._cycle),
            (UPDATE_PERIOD_NS / 1e9, self._update),
            (HEARTBEAT_PERIOD_NS / 1e9, self._beat),
        ):
            events.every(period_s, period_s * rng.random(), action)
        events.every(scenario.chunk_period_s, START_S + 0.005, self._infer)
        events.at(START_S, self._call, "home" if scenario.event == "home" else "start")
        if scenario.event in ("stop", "halt"):
            events.at(scenario.event_s, self._call, scenario.event)
        if scenario.event == "back_off":
            events.at(scenario.event_s + 0.5, self._call, "reset")
            events.at(scenario.event_s + 0.7, self._call, "back_off")

    def _during(self, *events, length_s=None):
        scenario = self._scenario
        since_s = self._events.t - scenario.event_s
        return scenario.event in events and 0 <= since_s < (length_s or scenario.event_length_s)

    # The robot.

    def _cycle(self):
        scene, pose, now_ns = self._scene, self.pose, self._events.clock_ns()
        step = self._targets - pose
        step[:, :6] *= self._follow
        most = _FINGER_SPEED * scene.cycle_s
        step[:, 6] = [min(max(way, -most), most) for way in step[:, 6].tolist()]
        pose += step
        if np.abs(pose - self._judged).max() > _UNMOVED:
            self._judged = pose.copy()
            for key, distance in self._judge.distances(pose).items():
                if key not in self.nearest or distance < self.nearest[key][0]:
                    self.nearest[key] = (distance, self._events.t)
        if not scene.forward:
            for arm, controller in enumerate(self._controllers):
                velocity = step[arm, :6] / scene.cycle_s
                self._targets[arm, :6] = controller.update(now_ns, pose[arm, :6], velocity)
        if not self._during("held_up"):
            self._sense(now_ns)

    def _sense(self, now_ns):
        supervisor, scenario = self.supervisor, self._scenario
        for arm, reading in enumerate(self.pose.tolist()):
            sensors = supervisor.arms[arm].sensors
            sensors.add_joints(f"/joints{arm}", now_ns, self._names[arm], reading, now_ns)
            if self._scene.slider:
                supervisor.on_speed_scaling(arm, 100 * self._scene.slider, now_ns)
        if scenario.event in ("force", "back_off"):
            force_n = 2 * MAX_FORCE_N * self._during("force", "back_off", length_s=0.02)
            supervisor.sensors.add_wrench(now_ns, (0.0, 0.0, force_n, 0.0, 0.0, 0.0), now_ns)
        self._state_ns = now_ns
        if supervisor.overloaded:
            self._update()

    def _receive(self, arm, message):
        if self._scene.forward:
            self._targets[arm, :6] = message
        else:
            self._controllers[arm].receive(message, self._events.clock_ns())

    # The policy.

    def _dead(self):
        return self._during("death", length_s=np.inf)

    def _beat(self):
        if not self._dead() and not self._during("held_up"):
            self.supervisor.on_heartbeat(Heartbeat(), self._events.clock_ns())

    def _infer(self):
        """Head straight from where the arms are to the goal, and open or close at random."""
        scenario, rng, arms = self._scenario, self._rng, self._scene.arms
        if self._dead() or scenario.event == "home":
            return
        way = scenario.goal - self.pose[:, :6]
        if scenario.style == "swerve":
            way = way + rng.normal(0, 0.5, way.shape)
        shares = np.minimum(scenario.speed * _STEPS_S / max(np.abs(way).max(), 1e-9), 1)
        rows = np.empty((len(shares), arms, 7))
        rows[..., :6] = self.pose[:, :6] + shares[:, None, None] * way
        if scenario.style == "shake":
            rows[1:, :, :6] += rng.uniform(-0.15, 0.15, rows[1:, :, :6].shape)
        rows[..., 6] = CLOSED_M * rng.integers(2, size=arms)
        names, times_ns = sum(self._names, ()), np.round(_STEPS_S * 1e9).astype(np.int64)
        chunk = Trajectory(self._events.clock_ns(), names, times_ns, rows.reshape(len(rows), -1))
        self._events.at(self._events.t + scenario.inference_s, self._on_chunk, chunk)

    # What motion_node does.

    def _on_chunk(self, chunk):
        if not self._during("held_up"):
            self._poll()
            self.supervisor.on_chunk(chunk, self._events.clock_ns())
            self._update()

    def _call(self, name):
        supervisor, now_ns = self.supervisor, self._events.clock_ns()
        self._poll()
        try:
            if name == "halt":
                supervisor.on_halt(True, now_ns)
            else:
                getattr(supervisor, name)(now_ns)
        except RefusedError as error:
            self.refusals.append((name, str(error)))
        self._update()

    def _poll(self):
        """The node reads only the newest of a controller's states."""
        stamp_ns, self._state_ns = self._state_ns, None
        if self._feedback and stamp_ns:
            factor = None if self._scene.variant == "humble" else self._scene.slider or 1.0
            for arm, controller in enumerate(self._controllers):
                state = ControllerState(stamp_ns, controller.reference[:2], factor, None)
                self.supervisor.on_controller_state(arm, state, self._events.clock_ns())

    def _update(self):
        if self._during("held_up"):
            return
        self._poll()
        events, supervisor = self._events, self.supervisor
        for arm, command in enumerate(supervisor.update(events.clock_ns())):
            if command.gripper is not None:
                self._targets[arm, 6] = command.gripper
            if command.arm is not None and not self._scene.forward:
                self._send(arm, command.arm)
            elif command.arm is not None and not self._streaming[arm]:
                self._streaming[arm] = True
                self._schedule_position(arm, round(events.t * 1e9))
        self.slowed = self.slowed or supervisor.collisions.slowed
        status = supervisor.status()
        if not self.states or self.states[-1][1:] != (status.state, status.reason):
            self.states.append((events.t, status.state, status.reason))

    def _send(self, arm, sending):
        if self._last_sent[arm][0] is not sending.trajectory:
            message = standard.joint_trajectory("", 0, sending.trajectory).deserialise()
            self._last_sent[arm] = (sending.trajectory, message)
        for _ in range(sending.copies):
            self._links[arm].send(self._last_sent[arm][1])

    def _schedule_position(self, arm, due_ns):
        events, output = self._events, self.supervisor.arms[arm].output
        due_ns = output.next_due_ns(due_ns, events.clock_ns(), round(events.t * 1e9))
        events.at(due_ns / 1e9, self._send_position, arm, due_ns)

    def _send_position(self, arm, due_ns):
        output = self.supervisor.arms[arm].output
        if not self._during("held_up") and (position := output.next_position(due_ns)) is not None:
            self._links[arm].send(np.array(position))
        self._streaming[arm] = output.sending
        if output.sending:
            self._schedule_position(arm, due_ns)
