"""The cell behind a UR driver's topics: commands go in, serialised sensor messages come out."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from vla_ros.messages import standard
from vla_ros.messages.inputs import IMAGE, JOINT_STATE, WRENCH
from vla_ros.sim.admittance import AdmittanceController
from vla_ros.sim.camera import RayCamera
from vla_ros.sim.cell import ARM_JOINTS, FINGER_JOINT, STEP_NS, Cell
from vla_ros.sim.controller import TrajectoryController
from vla_ros.sim.output_meter import OutputMeter
from vla_ros.sim.scene import Scene, Vector

JOINT_STATES = "/joint_states"
FORCE = "/force_torque_sensor_broadcaster/wrench"
ARM_COMMAND = "/joint_trajectory_controller/joint_trajectory"
GRIPPER_COMMAND = "/gripper_controller/commands"
# Our imitation publishes a JointState there, since the wheels lack the real controller's type.
ADMITTANCE_STATUS = "/admittance_controller/status"
CAMERAS = {"scene": "/scene/image_raw", "wrist": "/wrist/image_raw"}
SENSOR_TYPES = {JOINT_STATES: JOINT_STATE, FORCE: WRENCH} | dict.fromkeys(CAMERAS.values(), IMAGE)

# The cameras run at 15 Hz.
FRAME_PERIOD_NS = 66_666_667
# In pixels. Each costs a ray, cast on the CPU.
IMAGE_SIDE = 96
# Real cameras are not in step with each other.
_PHASE_NS = {"scene": 16_000_000, "wrist": 26_000_000}
# A real broadcaster does not list the joints in kinematic order.
_PUBLISHED_NAMES = sorted((*ARM_JOINTS, FINGER_JOINT))
_PUBLISHED_ORDER = [(*ARM_JOINTS, FINGER_JOINT).index(name) for name in _PUBLISHED_NAMES]


class Robot:
    """Runs the controller and the physics at 500 Hz on a clock that starts at `now_ns`.

    If it `yields`, an admittance controller is chained behind the trajectory controller.
    """

    def __init__(
        self, scene: Scene, now_ns: int, from_desired_state: bool = True, yields: bool = False
    ) -> None:
        self.now_ns = now_ns
        self.cell = Cell(scene)
        self._admittance = AdmittanceController(self.cell.model) if yields else None
        self._from_desired_state = from_desired_state
        self._cameras = {
            name: RayCamera(self.cell.model, name, IMAGE_SIDE, IMAGE_SIDE) for name in CAMERAS
        }
        self.reset(scene)

    def reset(self, scene: Scene) -> None:
        """Lay out a new scene, with a new controller that holds the start pose."""
        self.cell.reset(scene)
        positions = self.cell.positions
        self.controller = TrajectoryController(
            ARM_JOINTS, positions[:6], STEP_NS, from_desired_state=self._from_desired_state
        )
        self.meter = OutputMeter(positions[:6])
        self._finger_target_m = float(positions[6])
        self._wrench: Vector | None = None
        if self._admittance:
            self._admittance.reset()

    @property
    def contact(self) -> Vector:
        """The last reading as an admittance controller is given it, (6,) in the tool's frame."""
        return np.zeros(6) if self._wrench is None else self.cell.zeroed(self._wrench)

    @property
    def offset(self) -> Vector | None:
        """What the imitated admittance controller adds to the command, (6,) in rad, if it runs."""
        return self._admittance.offset if self._admittance else None

    def command_arm(self, message: Any) -> str | None:
        """Take a JointTrajectory, and return why it is rejected, if it is."""
        return self.controller.receive(message, self.now_ns)

    def command_gripper(self, values: Sequence[float]) -> str | None:
        """Take the finger's target in m, and return why it is rejected, if it is."""
        if len(values) != 1 or not isfinite(values[0]):
            return "a gripper command must be one finite number"
        self._finger_target_m = values[0]
        return None

    def skip_to(self, now_ns: int) -> None:
        """Move the clock as if the whole cell had been paused."""
        self.now_ns = now_ns

    def tick(self) -> list[standard.Message]:
        """Run one control cycle, and return what the drivers publish at its end."""
        cell, controller = self.cell, self.controller
        target = controller.update(self.now_ns, cell.positions[:6], cell.velocities[:6])
        self.meter.add(target, STEP_NS, controller.took_up)
        if self._admittance is None:
            return self.follow(target)
        messages = self.follow(self._admittance.update(target, self.contact, STEP_NS / 1e9))
        status = standard.joint_state(
            ADMITTANCE_STATUS, self.now_ns, ARM_JOINTS, self._admittance.offset
        )
        return [status, *messages]

    def follow(self, target: Vector) -> list[standard.Message]:
        """As `tick`, for an outside controller that has put out `target`, (6,) in rad."""
        cell = self.cell
        cell.step(target, self._finger_target_m)
        self.now_ns = now_ns = self.now_ns + STEP_NS
        state = (cell.positions[_PUBLISHED_ORDER], cell.velocities[_PUBLISHED_ORDER])
        self._wrench = cell.read_wrench()
        messages = [
            standard.joint_state(JOINT_STATES, now_ns, _PUBLISHED_NAMES, *state),
            standard.wrench(FORCE, now_ns, "tool0", self._wrench.tolist()),
        ]
        for name, camera in self._cameras.items():
            if (now_ns - _PHASE_NS[name]) % FRAME_PERIOD_NS < STEP_NS:
                pixels = camera.render(cell.data, cell.scene)
                messages.append(standard.rgb_image(CAMERAS[name], now_ns, name, pixels))
        return messages
