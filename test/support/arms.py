"""The simulated arm's forward kinematics by MuJoCo, as an oracle for Pinocchio's."""

import mujoco
import numpy as np
from hypothesis import strategies as st

from vla_ros.sim.cell import load_model

READY = np.array([-0.3, -1.6, 1.9, -1.87, -1.57, -0.3])

_MODEL = load_model()
_DATA = mujoco.MjData(_MODEL)


def tcp_pose(joints):
    """Return the position and the rotation matrix."""
    _DATA.qpos[:6] = joints[:6]
    mujoco.mj_kinematics(_MODEL, _DATA)
    site = _DATA.site("tcp")
    return site.xpos.copy(), site.xmat.reshape(3, 3).copy()


def vectors(length, most):
    return st.lists(st.floats(-most, most), min_size=length, max_size=length).map(np.array)
