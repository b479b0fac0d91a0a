"""The physics of the cell: an arm that lags its command, a gripper, blocks and a noisy sensor."""

from pathlib import Path

import mujoco
import numpy as np

from vla_ros.sim.button import Button
from vla_ros.sim.panel import Panel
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
# A finger's travel when the gripper is shut. It is 0 when open.
FINGER_CLOSED_M = 0.0425
# One step of the physics, and one control cycle: 500 Hz, as on a UR5e.
STEP_NS = 2_000_000
# The arm's description, as a driver would publish it.
URDF = Path(__file__).with_name("ur5e.urdf")

# The sensor's standard deviations: force in N, then torque in N m.
_FORCE_NOISE = np.array([0.3, 0.3, 0.3, 0.01, 0.01, 0.01])
# Joints in rad from which the start pose is solved, so that its elbow is up.
_ELBOW_UP = np.array([-0.3, -1.6, 1.9, -1.87, -1.57, -0.3])
# The tool's axes in the world when it points down and its fingers close along y.
_TOOL_DOWN = np.array([[1.0, 0, 0], [0, -1, 0], [0, 0, -1]])


def load_model(task: str = "pick") -> mujoco.MjModel:
    name = "ur5e_cell.xml" if task == "pick" else f"{task}_cell.xml"
    return mujoco.MjModel.from_xml_path(str(Path(__file__).with_name(name)))


class Cell:
    """The MuJoCo model of one task. Joint vectors hold the arm's six joints, then the finger."""

    def __init__(self, scene: Scene) -> None:
        self.model = load_model(scene.task)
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
        data.mocap_pos[:, :2] = scene.props
        self.button = Button(data, scene.click_m) if scene.task == "press" else None
        self.panel = Panel(data, scene) if scene.task == "wipe" else None
        data.qpos[:6] = self.joints_for(scene.tool_m, _ELBOW_UP)
        data.qpos[6:8] = scene.grip * FINGER_CLOSED_M
        data.ctrl[:] = data.qpos[:7]
        mujoco.mj_forward(model, data)
        self._tool_weight = -np.array(data.sensordata)

    def step(self, arm_target: Vector, finger_target_m: float) -> None:
        """Let the servos chase their targets for one control cycle.

        Args:
            arm_target: In rad, (6,).
            finger_target_m: From 0, which is open, to `FINGER_CLOSED_M`.
        """
        self.data.ctrl[:6] = arm_target
        self.data.ctrl[6] = finger_target_m
        mujoco.mj_step(self.model, self.data)
        if self.button:
            self.button.update()
        if self.panel:
            self.panel.update(self.tool_m, -self.data.sensordata[:3] - self._tool_weight[:3])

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
        return np.asarray(self.data.xpos.take(self._blocks, axis=0))

    def block_yaw(self, index: int) -> float:
        """Return the heading of one of the block's level edges, whichever face it lies on."""
        axes = self.data.xmat[self._blocks[index]].reshape(3, 3)
        x, y, _ = axes[:, np.abs(axes[2]).argmin()]
        return float(np.arctan2(y, x))

    def read_wrench(self) -> Vector:
        """Return what the tool exerts on the flange, with bias and noise.

        Returns:
            (6,) in the tool frame: force in N, then torque in N m.
        """
        noise = _FORCE_NOISE * self._noise.standard_normal(6)
        wrench = np.asarray(self.scene.force_bias + noise - self.data.sensordata)
        if self.button:
            wrench[2] -= self.button.extra_force_n
        return wrench

    def zeroed(self, wrench: Vector) -> Vector:
        """Return a reading, (6,), as from a sensor that was zeroed at the start pose."""
        return np.asarray(wrench - self.scene.force_bias - self._tool_weight)

    def joints_for(self, tool_m: Vector, near: Vector, yaw: float = 0.0) -> Vector:
        """Solve the inverse kinematics for a tool that points straight down.

        Args:
            tool_m: Where the point between the fingertips is to be, (3,).
            near: The joints in rad, (6,), from which the search starts.
            yaw: The tool's turn about the vertical, in rad.

        Returns:
            The arm's joints in rad, (6,).
        """
        data, jacobian = self._scratch, np.zeros((6, self.model.nv))
        data.qpos[:6] = near
        cos, sin = np.cos(yaw), np.sin(yaw)
        wanted = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ _TOOL_DOWN
        for _ in range(50):
            mujoco.mj_kinematics(self.model, data)
            mujoco.mj_comPos(self.model, data)
            turn = wanted @ data.site_xmat[self._tcp].reshape(3, 3).T
            tilt = (turn - turn.T)[[2, 0, 1], [1, 2, 0]] / 2
            error = np.concatenate([tool_m - data.site_xpos[self._tcp], tilt])
            if np.abs(error).max() < 1e-5:
                break
            mujoco.mj_jacSite(self.model, data, jacobian[:3], jacobian[3:], self._tcp)
            data.qpos[:6] += np.clip(np.linalg.solve(jacobian[:, :6], error), -0.3, 0.3)
        return np.array(data.qpos[:6])
