"""The simulator's expert, speaking a Cartesian preset's actions, to test the path to the arm.

It is a script that reads the simulator's state, not a learned policy. It shares no code with
`vla_ros.motion`, and takes its conventions from the datasets' definitions, not from the contract.
"""

from typing import Literal

import mujoco
import numpy as np

from vla_ros.config import Config
from vla_ros.contract import Contract
from vla_ros.evaluation.simulated.lockstep import LockStep
from vla_ros.policies import Policy
from vla_ros.sim.judging import Outcome
from vla_ros.sim.scene import Vector, evaluation_scene
from vla_ros.sim.tasks.pick import PICK, PickExpert
from vla_ros.timeline import Observation

Style = Literal["bridge", "libero"]

# How far an action of 1, the largest, moves the tool in robosuite's recordings.
_LIBERO_STEP_M, _LIBERO_STEP_RAD = 0.012, 0.12
_MAX_SHIFT_M = {"bridge": 0.03, "libero": _LIBERO_STEP_M}
_TURN_RAD_S = 0.4
_LEAN_RAD_PER_M = 1.0
_DOWN = np.array([0.0, 1, 0, 0])  # MuJoCo's quaternions are w, x, y, z


class CartesianExpert(Policy):
    """Moves as `PickExpert` does, turns to the block's yaw, and leans on the way to it.

    Bridge's deltas are dead reckoning from the start, so that an error in applying them adds up.

    Attributes:
        misses: At each decision, the tool's distance in m and rad from where it was last sent.
    """

    _position_m: Vector
    _quaternion: Vector

    def __init__(self, style: Style, contract: Contract, config: Config, episode: int) -> None:
        self.contract, self._style = contract, style
        self._period_s = contract.step_period_ns / 1e9
        self.loop = LockStep(self, config, evaluation_scene(config.simulation.seed, episode))
        self._cell = self.loop.robot.cell
        self._scratch = mujoco.MjData(self._cell.model)
        self._since_ns: int | None = None
        self.misses: list[tuple[float, float]] = []
        self._restart()

    def play(self) -> Outcome:
        return self.loop.play(PICK.instruction_for(self._cell.scene))

    def predict(self, observation: Observation) -> Vector:
        since_ns = self.loop.scheduler.running_since_ns
        if since_ns is None or since_ns != self._since_ns:
            self._since_ns = since_ns
            self._restart()
        position_m, quaternion = self._measured()
        miss_rad = np.linalg.norm(_rotation_vector(_between(quaternion, self._quaternion)))
        self.misses.append((float(np.linalg.norm(position_m - self._position_m)), float(miss_rad)))
        if self._style == "libero":
            self._position_m, self._quaternion = position_m, quaternion
        return np.array([self._step() for _ in range(self.contract.action.chunk_length)])

    def _restart(self) -> None:
        self._expert = PickExpert(self._cell, self._period_s, np.random.default_rng(0))
        self._position_m, self._quaternion = self._measured()

    def _step(self) -> list[float]:
        command = self._expert.command()
        self._scratch.qpos[:6] = command.arm
        mujoco.mj_kinematics(self._cell.model, self._scratch)
        wanted_m = self._scratch.site("tcp").xpos
        most_m = _MAX_SHIFT_M[self._style]
        shift_m = np.clip(wanted_m - self._position_m, -most_m, most_m)
        self._position_m = self._position_m + shift_m

        x, y, _ = _LEAN_RAD_PER_M * (self._cell.blocks_m[0] - self._position_m)
        wanted = _turned(_turned(_DOWN, [0, 0, self._cell.scene.blocks[0, 2]]), [y, -x, 0])
        most_rad = _TURN_RAD_S * self._period_s
        turn = np.clip(_rotation_vector(_between(self._quaternion, wanted)), -most_rad, most_rad)
        before, self._quaternion = self._quaternion, _turned(self._quaternion, turn.tolist())

        is_open = float(command.finger_m == 0)
        if self._style == "libero":
            return [*shift_m / _LIBERO_STEP_M, *turn / _LIBERO_STEP_RAD, is_open]
        return [*shift_m, *_roll_pitch_yaw(_between(before, self._quaternion)), is_open]

    def _measured(self) -> tuple[Vector, Vector]:
        return self._cell.tool_m, np.array(self._cell.data.body("gripper").xquat)


def _product(left: Vector, right: Vector) -> Vector:
    product = np.zeros(4)
    mujoco.mju_mulQuat(product, left, right)
    return product


def _between(start: Vector, end: Vector) -> Vector:
    """Return the rotation, in world axes, that takes `start` to `end`."""
    return _product(end, start * [1, -1, -1, -1])


def _turned(quaternion: Vector, world_rad: list[float]) -> Vector:
    turn = np.array([1.0, 0, 0, 0])
    mujoco.mju_quatIntegrate(turn, np.array(world_rad), 1)
    return _product(turn, quaternion)


def _rotation_vector(quaternion: Vector) -> Vector:
    vector = np.zeros(3)
    mujoco.mju_quat2Vel(vector, quaternion, 1)
    return vector


def _roll_pitch_yaw(quaternion: Vector) -> list[float]:
    w, x, y, z = quaternion
    return [
        np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        np.arcsin(2 * (w * y - z * x)),
        np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    ]
