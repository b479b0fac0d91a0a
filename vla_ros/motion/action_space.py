"""Between a model's actions and absolute targets for `Config.joints`, in both directions."""

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config
from vla_ros.contract import Contract, Gripper
from vla_ros.errors import CheckpointError
from vla_ros.messages.trajectory import Trajectory
from vla_ros.timeline import Observation


class ActionSpace:
    """One contract's actions on one robot."""

    def __init__(self, contract: Contract, config: Config) -> None:
        self._contract = contract
        self._action = action = contract.action
        self._grippers: tuple[Gripper, Gripper] | None = None  # the model's, the robot's
        self.joints = action.joints
        if action.gripper and config.gripper:
            self._grippers = (action.gripper, config.gripper)
            self.joints += (config.gripper.joint,)
        self.times_ns = np.arange(1, action.chunk_length + 1) * contract.step_period_ns

    def to_chunk(self, actions: NDArray[np.float64], observation: Observation) -> Trajectory:
        """Return absolute targets, stamped with the observation's time."""
        expected = (self._action.chunk_length, self._action.dimensions)
        if actions.shape != expected:
            raise CheckpointError(
                f"the policy gave actions of shape {actions.shape}; its contract says {expected}"
            )
        targets = actions + self._origin(observation)
        if self._grippers:
            targets[:, -1] = _convert(targets[:, -1], *self._grippers)
        return Trajectory(observation.stamp_ns, self.joints, self.times_ns, targets)

    def to_actions(
        self, targets: NDArray[np.float64], observation: Observation
    ) -> NDArray[np.float64]:
        """Return the actions that `to_chunk` would turn into `targets`."""
        actions = targets - self._origin(observation)
        if self._grippers:
            actions[:, -1] = _convert(actions[:, -1], *self._grippers[::-1])
        return actions

    def _origin(self, observation: Observation) -> NDArray[np.float64]:
        origin = np.zeros(self._action.dimensions)
        if self._action.space == "joint_delta":
            columns = [self._contract.state_joints.index(name) for name in self._action.joints]
            origin[: len(columns)] = observation.state[-1, columns]
        return origin


def _convert(values: NDArray[np.float64], source: Gripper, to: Gripper) -> NDArray[np.float64]:
    closure = (values - source.open) / (source.closed - source.open)
    return to.open + closure * (to.closed - to.open)
