"""Plays robosuite's recorded actions through a contract, on a Panda that follows its targets."""

from dataclasses import dataclass

import h5py
import numpy as np
import pinocchio

from vla_ros import Observation
from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import load_config
from vla_ros.errors import UnreachableError

EPISODES = [*(("lift", f"demo_{number}") for number in (1, 2, 3)), ("panda_wipe", "demo_1")]
# robosuite's hand, from the model in its recordings. The URDF ends at the flange.
_HAND = """<link name="fr3_hand_tcp"/><joint name="hand" type="fixed">
<parent link="fr3_link8"/><child link="fr3_hand_tcp"/>
<origin xyz="0 0 0.0965" rpy="0 0 -0.785398"/></joint></robot>"""


class Panda:
    """The Panda's URDF under the names of the shipped Franka config."""

    def __init__(self, recordings):
        text = (recordings / "robots/panda.urdf").read_text()
        self.urdf = text.replace("panda_", "fr3_").replace("</robot>", _HAND)
        self.config = load_config("fr3")
        self._model = pinocchio.buildModelFromXML(self.urdf)
        self._data = self._model.createData()

    def space(self, contract):
        return ActionSpace(self.config.bind(contract), self.config, self.urdf)

    def seen(self, joints, images=None):
        state = np.array([[*joints, self.config.gripper.open]])
        return Observation(0, "go", images or {}, state, np.ones(1, bool))

    def tool_m(self, joints):
        pinocchio.framesForwardKinematics(self._model, self._data, np.array(joints))
        return self._data.oMf[self._model.getFrameId("fr3_hand_tcp")].translation.copy()


@dataclass(frozen=True)
class Replay:
    """The tool's positions, (steps, 3). `played_m` ends early if a chunk was unreachable."""

    recorded_m: np.ndarray
    played_m: np.ndarray

    @property
    def complete(self):
        return len(self.played_m) == len(self.recorded_m)

    @property
    def length_m(self):
        return np.linalg.norm(np.diff(self.recorded_m, axis=0), axis=1).sum()

    def worst_miss(self):
        """The largest distance between the two at any step, as a share of the path's length."""
        misses = self.played_m - self.recorded_m[: len(self.played_m)]
        return np.linalg.norm(misses, axis=1).max() / self.length_m


def replay(recordings, task, demo, contract, until_contact=False):
    """Play a whole episode from its first pose, never corrected by the recording.

    With `until_contact`, it ends where the recorded tool comes down on the table.
    """
    with h5py.File(recordings / f"hdf5/robosuite_{task}.hdf5") as file:
        joints, actions = file[f"data/{demo}/states"][:, 1:8], file[f"data/{demo}/actions"][:-1, :6]
    panda, steps = Panda(recordings), contract.action.chunk_length
    recorded_m = np.array([panda.tool_m(each) for each in joints])
    if until_contact:
        landed = np.argmax(recorded_m[:, 2] < recorded_m[:, 2].min() + 0.01)
        recorded_m, actions = recorded_m[: landed + 1], actions[:landed]
    space, path = panda.space(contract), [joints[0]]
    for first in range(0, len(actions), steps):
        rows, chunk = actions[first : first + steps], np.zeros((steps, 7))
        chunk[: len(rows), :6] = rows
        try:
            path += list(space.to_chunk(chunk, panda.seen(path[-1])).positions[: len(rows), :7])
        except UnreachableError:
            break
    return Replay(recorded_m, np.array([panda.tool_m(each) for each in path]))
