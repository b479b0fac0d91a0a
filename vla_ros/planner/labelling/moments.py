"""Reads a bag at the instants that planner_node would be offered, with the robot's state then."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import Config
from vla_ros.config.planner import PlannerSettings
from vla_ros.contract import FORCE, Force, Sensor
from vla_ros.errors import InputError
from vla_ros.planner.views import views_contract
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.playback import Playback
from vla_ros.timeline import Snapshot, Timeline

# Long enough to average out noise, and short enough to be of the instant that the frame shows.
_FORCE_WINDOW_NS = 50_000_000


@dataclass(frozen=True, eq=False)
class Moment:
    """The robot at one instant. A closure is 0 for an open gripper, and 1 for a shut one.

    Attributes:
        closures: (grippers,), as measured. NaN where the bag has none.
        commanded: (grippers,), the closures that they were told to go to.
        forces_n: (sensors,), the size of each force sensor's mean force, after its tare.
    """

    stamp_ns: int
    instruction: str
    closures: Array
    commanded: Array
    forces_n: Array


@dataclass(frozen=True, eq=False)
class Episode:
    """`outcome` is as the bag tells it."""

    outcome: str
    moments: list[Moment]


class BagReader:
    """Reads a bag twice, so that only the frames that get a label are decoded.

    Args:
        bag, config: From `open_recorded_robot`.
        settings: For the views, and how far apart in time their frames may be.
        grippers: Whether to read the grippers. A bag need not have what is not read.
        forces: Whether to read the force sensors.
    """

    def __init__(
        self, bag: Bag, config: Config, settings: PlannerSettings, grippers: bool, forces: bool
    ) -> None:
        self._bag, self._config = bag, config
        self._grippers = config.grippers if grippers else ()
        streams = config.force_sensors if forces else {}
        mean = Force(features=("mean",), window_ns=_FORCE_WINDOW_NS)
        others = tuple(Sensor.of_force(name, mean) for name in streams if name != FORCE)
        self._contract = views_contract(settings, mean if FORCE in streams else None, others)
        self._inputs = config.only_cameras().model_copy(update={"sensors": streams})

    def episodes(self) -> list[Episode]:
        """Return the bag's episodes, in order. Raises InputError if none has a moment."""
        playback = self._playback()
        episodes = [Episode(outcome, []) for outcome in playback.outcomes]
        for snapshot in self._snapshots(playback):
            if (number := playback.episode_at(snapshot.stamp_ns)) is not None:
                episodes[number].moments.append(self._moment(snapshot, playback))
        if not any(episode.moments for episode in episodes):
            problem = playback.timeline.problem(self._bag.end_ns)
            raise InputError(problem or "no episode has a frame from every view")
        return episodes

    def images(self, stamps_ns: set[int]) -> Iterator[Snapshot]:
        """Yield the frames of the moments with these stamps."""
        left = set(stamps_ns)
        for snapshot in self._snapshots(self._playback()) if left else ():
            if snapshot.stamp_ns in left:
                left.remove(snapshot.stamp_ns)
                yield snapshot
                if not left:
                    return

    def _playback(self) -> Playback:
        joints = [gripper.joint for gripper in self._grippers]
        return Playback(self._bag, Timeline(self._contract, self._inputs), self._config, joints, "")

    def _snapshots(self, playback: Playback) -> Iterator[Snapshot]:
        """Yield each snapshot once the joint states and commands of its time have been read."""
        waiting: deque[Snapshot] = deque()
        for message in playback.messages():
            while waiting and playback.targets.ready(waiting[0].stamp_ns, message.time_ns):
                yield waiting.popleft()
            playback.feed(message)
            waiting += playback.timeline.advance(message.time_ns)
        yield from waiting

    def _moment(self, snapshot: Snapshot, playback: Playback) -> Moment:
        stamp_ns, targets = snapshot.stamp_ns, playback.targets
        opened = np.array([gripper.open for gripper in self._grippers])
        travel = np.array([gripper.closed for gripper in self._grippers]) - opened
        wrenches = [
            windows[-1].summary(snapshot.tares[name]) for name, windows in snapshot.windows.items()
        ]
        return Moment(
            stamp_ns=stamp_ns,
            instruction=snapshot.instruction,
            closures=(targets.measured(stamp_ns) - opened) / travel,
            commanded=(targets.at(stamp_ns) - opened) / travel,
            forces_n=np.array([np.linalg.norm(wrench[0, :3]) for wrench in wrenches]),
        )
