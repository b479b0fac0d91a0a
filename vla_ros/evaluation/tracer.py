"""Follows motion through a bag: what it would have commanded, and when it would have stopped."""

from collections import deque
from math import dist, nan

from vla_ros.config import Config
from vla_ros.evaluation.results import Event, Rows, Trace
from vla_ros.motion.plan_sender import Command
from vla_ros.motion.supervisor import Supervisor
from vla_ros.recordings.playback import Playback

# The trace is sampled at 25 Hz, and not at each of motion's updates, to keep a long bag's small.
_SAMPLE_PERIOD_NS = 40_000_000


class Tracer:
    """Samples motion's commands and the force during a bag, beside the recorded targets.

    Attributes:
        states: Each change of motion's state, timed from `start_ns`.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        config: Config,
        playback: Playback,
        start_ns: int,
        offset_ns: int,
    ) -> None:
        """The target for an instant is the one that was recorded `offset_ns` later."""
        self._offset_ns = offset_ns
        self.states: list[Event] = []
        self._supervisor, self._playback, self._start_ns = supervisor, playback, start_ns
        self._width = len(playback.targets.names)
        self._grippers = [one.gripper.joint if one.gripper else "" for one in config.robot]
        self._gripper_commands: dict[str, float] = {}
        self._state = "idle"
        self._sampled = 0
        self._force_ns = [0] * len(supervisor.arms)
        self._waiting_ns: deque[int] = deque()
        self._time_s, self._episode, self._force_n = Rows(), Rows(), Rows()
        self._commanded, self._recorded = Rows(self._width), Rows(self._width)
        self._measured = Rows(self._width)

    def note(self, commands: list[Command], now_ns: int) -> None:
        """Record motion's state and `commands`, one for each arm. Call it after each update."""
        supervisor, time_s = self._supervisor, (now_ns - self._start_ns) / 1e9
        if supervisor.state != self._state:
            self._state = supervisor.state
            self.states.append(Event(time_s, str(supervisor.status())))
        for joint, command in zip(self._grippers, commands, strict=True):
            if joint and command.gripper is not None:
                self._gripper_commands[joint] = command.gripper
        if now_ns // _SAMPLE_PERIOD_NS == self._sampled:
            return
        self._sampled = now_ns // _SAMPLE_PERIOD_NS
        force_n = max(self._forces(), default=nan)
        episode = self._playback.episode_at(now_ns)
        if episode is None:
            return
        if not supervisor.active:
            self._gripper_commands.clear()
        sent = self._gripper_commands.copy()
        for arm in supervisor.arms if supervisor.active else ():
            sent.update(zip(arm.setup.arm.joints, arm.commanded.tolist(), strict=True))
        self._time_s.append(time_s)
        self._episode.append(episode)
        self._commanded.append([sent.get(name, nan) for name in self._playback.targets.names])
        self._force_n.append(force_n)
        self._waiting_ns.append(now_ns)

    def score(self, now_ns: int | None) -> None:
        """Look up the instants that the bag has been read past; with None, all that are left."""
        targets, waiting = self._playback.targets, self._waiting_ns
        ahead_ns = max(self._offset_ns, 0)
        while waiting and (now_ns is None or targets.ready(waiting[0] + ahead_ns, now_ns)):
            time_ns = waiting.popleft()
            self._recorded.append(targets.at(time_ns + self._offset_ns))
            self._measured.append(targets.measured(time_ns))

    def trace(self) -> Trace:
        positions = (self._commanded, self._recorded, self._measured)
        tables = (self._time_s, self._episode, *positions, self._force_n)
        return Trace(*(table.array() for table in tables))

    def _forces(self) -> list[float]:
        """Return each arm's forces after tare since the last call."""
        forces_n = []
        for index, arm in enumerate(self._supervisor.arms):
            force, tare = arm.sensors.force, arm.sensors.zero
            if force is not None and force.times:
                samples = force.values[force.between(self._force_ns[index], force.times[-1])]
                self._force_ns[index] = force.times[-1]
                if tare is not None:
                    offset = tare[:3]
                    forces_n += [dist(sample[:3], offset) for sample in samples]
        return forces_n
