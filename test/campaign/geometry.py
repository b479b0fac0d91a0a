"""The robot of the campaign, and its kinematics by MuJoCo, which the supervisor does not use."""

import mujoco
import numpy as np

from vla_ros.sim.cell import ARM_JOINTS, load_model

JOINTS = (ARM_JOINTS, tuple(f"second_{name}" for name in ARM_JOINTS))
FINGERS = ("finger", "second_finger")
HOME = np.array([-0.29, -1.67, 2.0, -1.9, -1.57, -1.86])
# Near enough for a hostile policy to reach them.
LOW, HIGH = HOME - 1.0, HOME + 1.0
BOX_LOW_M, BOX_HIGH_M, FLOOR_M = (0.2, -0.4, 0.0), (0.7, 0.4, 0.5), 0.03

_MODEL = load_model()
_DATA = mujoco.MjData(_MODEL)
_TCP = _MODEL.site("tcp").id


def depth_m(positions):
    """Return how far each of (points, 6) is outside the box or under the floor; negative inside."""
    places = np.empty((len(positions), 5, 3))
    for place, position in zip(places, positions, strict=True):
        _DATA.qpos[:6] = position
        mujoco.mj_kinematics(_MODEL, _DATA)
        place[:4], place[4] = _DATA.xanchor[2:6], _DATA.site_xpos[_TCP]
    tool = places[:, 4]
    return np.hstack([BOX_LOW_M - tool, tool - BOX_HIGH_M, FLOOR_M - places[:, :, 2]]).max(axis=1)
