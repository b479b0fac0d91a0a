"""The physics of the cell: an arm that lags its command, a gripper, blocks and a noisy sensor."""

from pathlib import Path

import mujoco
import numpy as np

from vla_ros.sim.scene import BLOCK_HALF_SIDE_M, BLOCKS, COLORS, Scene, Vector

ARM_JOINTS = (
    "shoulder_pan_joint",
    "shoulder_lift_joint",
    "elbow_joint",
    "wrist_1_joint",
    "wrist_2_joint",
    "wrist_3_joint",
)
FINGER_JOINT = "finger_joint"
FINGER_CLOSED_M = 0.0425
STEP_NS = 2_000_000

_FORCE_NOISE = np.array([0.3, 0.3, 0.3, 0.01, 0.01, 0.01])
_ELBOW_UP = np.array([-0.3, -1.6, 1.9, -1.87, -1.57, -0.3])
# The tool's axes in the world when it points down and its fingers close along y.
_TOOL_DOWN = np.array([[1.0, 0, 0], [0, -1, 0], [0, 0, -1]])


def load_model() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("ur5e_cell.xml")))


class Cell:
    """The MuJoCo model in one scene. Joint vectors hold the arm's six joints, then the finger."""

    def __init__(self, scene: Scene) -> None:
        self.model = load_model()
        self.data = mujoco.MjData(self.model)
        self._scratch = mujoco.MjData(self.model)
        self._tcp = self.model.site("tcp").id
        self._blocks = [self.model.body(f"block_{i}").id for i in range(BLOCKS)]
        self._camera_mount = self.model.camera("scene").pos.copy()
        self.reset(scene)

    def reset(self, scene: Scene) -> None:
        self.scene = scene
        self._noise = np.random.default_rng(scene.noise_seed)
        model, data = self.model, self.data
        mujoco.mj_resetData(model, data)
        model.geom("table").rgba[:3] = scene.table_rgb
        model.camera("scene").pos[:] = self._camera_mount + scene.camera_shift_m
        for index, (color, (x, y, yaw)) in enumerate(zip(scene.colors, scene.blocks, strict=True)):
            model.geom(f"block_{index}").rgba[:3] = COLORS[color]
            pose = [x, y, BLOCK_HALF_SIDE_M, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
            data.joint(model.body(f"block_{index}").jntadr[0]).qpos[:] = pose
        data.qpos[:6] = self.joints_for(scene.tool_m, _ELBOW_UP)
        data.qpos[6:8] = scene.grip * FINGER_CLOSED_M
        data.ctrl[:] = data.qpos[:7]
        mujoco.mj_forward(model, data)

    def step(self, arm_target: Vector, finger_target_m: float) -> None:
        """Let the servos chase their targets for one control cycle."""
        self.data.ctrl[:6] = arm_target
        self.data.ctrl[6] = finger_target_m
        mujoco.mj_step(self.model, self.data)

    @property
    def positions(self) -> Vector:
        return np.array(self.data.qpos[:7])

    @property
    def velocities(self) -> Vector:
        return np.array(self.data.qvel[:7])

    @property
    def tool_m(self) -> Vector:
        return np.array(self.data.site_xpos[self._tcp])

    @property
    def blocks_m(self) -> Vector:
        """(3, 3): the centre of each block."""
        return np.array(self.data.xpos[self._blocks])

    def read_wrench(self) -> Vector:
        """Return what the tool exerts on the flange, in the tool frame, with bias and noise."""
        noise = _FORCE_NOISE * self._noise.standard_normal(6)
        return np.asarray(self.scene.force_bias + noise - self.data.sensordata)

    def joints_for(self, tool_m: Vector, near: Vector) -> Vector:
        """Return the arm's joints, closest to `near`, that point the tool down at `tool_m`."""
        data, jacobian = self._scratch, np.zeros((6, self.model.nv))
        data.qpos[:6] = near
        for _ in range(50):
            mujoco.mj_kinematics(self.model, data)
            mujoco.mj_comPos(self.model, data)
            turn = _TOOL_DOWN @ data.site_xmat[self._tcp].reshape(3, 3).T
            tilt = (turn - turn.T)[[2, 0, 1], [1, 2, 0]] / 2
            error = np.concatenate([tool_m - data.site_xpos[self._tcp], tilt])
            if np.abs(error).max() < 1e-5:
                break
            mujoco.mj_jacSite(self.model, data, jacobian[:3], jacobian[3:], self._tcp)
            data.qpos[:6] += np.clip(np.linalg.solve(jacobian[:, :6], error), -0.3, 0.3)
        return np.array(data.qpos[:6])
