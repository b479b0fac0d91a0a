"""Imitates ros2_control's admittance_controller, as it runs on the cell with the shipped settings.

The flange hangs from its reference by a spring and a damper, and the measured force pulls on it. A
test holds this to a trace of the real controller.
"""

import mujoco
import numpy as np
import yaml

from vla_ros.launching.ros2_control import ADMITTANCE, ADMITTANCE_SETTINGS, shipped_file
from vla_ros.sim.scene import Vector


class AdmittanceController:
    """Its axes are the base's, and it takes the arm to be where it last put it.

    Attributes:
        offset: What it adds to the reference, (6,) in rad.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        file = yaml.safe_load(shipped_file(ADMITTANCE_SETTINGS).read_text())
        settings = file[f"/**/{ADMITTANCE}"]["ros__parameters"]
        law = {key: np.array(value, float) for key, value in settings["admittance"].items()}
        self._axes, self._mass = law["selected_axes"], law["mass"]
        self._stiffness, self._joint_damping = law["stiffness"], law["joint_damping"]
        self._damping = 2 * law["damping_ratio"] * np.sqrt(self._mass * self._stiffness)
        self._smoothing = settings["ft_sensor"]["filter_coefficient"]
        self._regulariser = settings["kinematics"]["alpha"] * np.eye(6)
        self._model, self._data = model, mujoco.MjData(model)
        self._flange = model.site("flange").id
        self._jacobian = np.zeros((6, model.nv))
        self.reset()

    def reset(self) -> None:
        self.offset: Vector = np.zeros(6)
        self._output: Vector | None = None
        self._joint_velocity, self._twist, self._wrench = np.zeros((3, 6))

    def update(self, reference: Vector, wrench: Vector, period_s: float) -> Vector:
        """Run one control cycle, and return the positions for the servos, (6,) in rad.

        Args:
            reference: The trajectory controller's output, (6,) in rad.
            wrench: What acts on the tool, (6,) in the flange's frame: N, then N m.
            period_s: The time since the last cycle.
        """
        wanted_m, wanted_axes = self._flange_pose(reference)
        place_m, axes = self._flange_pose(reference if self._output is None else self._output)
        mujoco.mj_comPos(self._model, self._data)
        rows = self._jacobian
        mujoco.mj_jacSite(self._model, self._data, rows[:3], rows[3:], self._flange)
        jacobian, turn = rows[:, :6], axes @ wanted_axes.T
        tilt = (turn - turn.T)[[2, 0, 1], [1, 2, 0]] / 2  # it stays small
        stretch = np.concatenate([place_m - wanted_m, tilt])

        self._wrench += self._smoothing * ((wrench.reshape(2, 3) @ axes.T).ravel() - self._wrench)
        pull = self._axes * self._wrench - self._damping * self._twist - self._stiffness * stretch
        acceleration = np.linalg.solve(
            jacobian.T @ jacobian + self._regulariser, jacobian.T @ (pull / self._mass)
        )
        acceleration -= self._joint_damping * self._joint_velocity
        self._joint_velocity += acceleration * period_s
        self._twist = jacobian @ self._joint_velocity
        self.offset = self.offset + self._joint_velocity * period_s
        self._output = reference + self.offset
        return self._output

    def _flange_pose(self, joints: Vector) -> tuple[Vector, Vector]:
        data = self._data
        data.qpos[:6] = joints
        mujoco.mj_kinematics(self._model, data)
        return data.site_xpos[self._flange].copy(), data.site_xmat[self._flange].reshape(
            3, 3
        ).copy()
