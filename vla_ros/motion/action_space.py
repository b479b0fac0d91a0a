"""Between a model's conventions and the robot's joints. docs/actions.md defines the spaces."""

from dataclasses import replace

import numpy as np

from vla_ros.config import Config
from vla_ros.contract import Contract, Gripper
from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.waypoint import Array, UnreachableError, Waypoint
from vla_ros.robot_files import read_urdf
from vla_ros.timeline import Observation

_CLOSURE = Gripper(open=0, closed=1)
# Beyond any real action, and small enough that nothing computed from it overflows.
_MAX_VALUE = 1e12


def needs_urdf(contract: Contract) -> bool:
    return contract.action.cartesian or contract.state == "tool_pose"


class ActionSpace:
    """One bound contract's actions on one robot. It remembers its last chunk, so use one thread.

    `urdf` is the text of the robot's description. Without it, `arm.urdf` is read if needed.
    """

    def __init__(self, contract: Contract, config: Config, urdf: str | None = None) -> None:
        self._contract, self._config = contract, config
        self._action = action = contract.action
        self._grippers: tuple[Gripper, Gripper] | None = None  # the model's, the robot's
        self.joints = action.joints
        if action.gripper and config.gripper:
            self._grippers = (action.gripper, config.gripper)
            self.joints += (config.gripper.joint,)
        self.times_ns = np.arange(1, action.chunk_length + 1) * contract.step_period_ns
        self._previous: tuple[int, list[Waypoint]] | None = None  # its stamp; its start and steps
        self._check_state()

        if needs_urdf(contract):
            # Only these load Pinocchio and SciPy.
            from vla_ros.motion.cartesian import CartesianActions
            from vla_ros.motion.kinematics import Chain
            from vla_ros.motion.tool_state import ToolState

            chain = Chain(urdf or read_urdf(config.arm.urdf), config.arm, action.joints)
            self._cartesian, self._tool_state = CartesianActions(action, chain), ToolState(chain)

    def observe(self, observation: Observation) -> Observation:
        """Return the timeline's observation as the model is to be given it."""
        if self._contract.state == "joints":
            return observation
        gripper = self._config.gripper
        assert gripper is not None
        arm = self._state(observation, self._action.joints)
        closure = _convert(self._state(observation, (gripper.joint,))[:, 0], gripper, _CLOSURE)
        return replace(observation, state=np.array(list(map(self._tool_state, arm, closure))))

    def to_chunk(
        self, actions: Array, observation: Observation, running_since_ns: int | None = None
    ) -> Trajectory:
        """Return absolute targets, stamped with the observation's time, or raise UnreachableError.

        `observation` is the timeline's, and `running_since_ns` the scheduler's.
        """
        previous = self._previous_target(observation.stamp_ns, running_since_ns)
        self._previous = None
        actions = np.asarray(actions, dtype=np.float64)
        self._check(actions)
        values = actions[:, :-1] if self._action.gripper else actions
        if self._action.space == "joint_absolute":
            targets = values * self._action.scale
        else:
            start = self._start(observation, previous)
            convert = self._cartesian.waypoints if self._action.cartesian else self._joint_waypoints
            waypoints = convert(values, start)
            self._previous = (observation.stamp_ns, [start, *waypoints])
            targets = np.array([waypoint.joints for waypoint in waypoints])
        if self._grippers:
            model, robot = self._grippers
            closure = _convert(actions[:, -1], model, _CLOSURE)
            if self._action.binary_gripper:
                closure = (closure > 0.5).astype(np.float64)
            targets = np.column_stack([targets, _convert(closure, _CLOSURE, robot)])
        return Trajectory(observation.stamp_ns, self.joints, self.times_ns, targets)

    def to_actions(self, targets: Array, observation: Observation) -> Array:
        """Return the actions that `to_chunk` would turn into `targets`."""
        action, actions = self._action, np.array(targets, dtype=np.float64)
        arm = actions[:, : len(action.joints)]
        if action.space == "joint_delta" and action.delta_from == "observation":
            arm -= self._state(observation, action.joints)[-1]
        elif action.space != "joint_absolute":
            raise ConfigError(
                f"Joint targets cannot be turned into {action.space} actions from "
                f"'{action.delta_from}'. Use joint_absolute, or joint_delta from 'observation'."
            )
        arm /= action.scale
        if self._grippers:
            actions[:, -1] = _convert(actions[:, -1], *self._grippers[::-1])
        return actions

    def _joint_waypoints(self, values: Array, start: Waypoint) -> list[Waypoint]:
        offsets = values * self._action.scale
        if self._action.space == "joint_velocity":
            offsets = offsets.cumsum(axis=0) * self._contract.step_period_ns / 1e9
        elif self._action.delta_from != "observation":
            offsets = offsets.cumsum(axis=0)
        return [Waypoint(start.joints + offset) for offset in offsets]

    def _previous_target(self, stamp_ns: int, running_since_ns: int | None) -> Waypoint | None:
        """Return the last chunk's target for `stamp_ns`, if the arm has been following it."""
        if self._previous is None or running_since_ns is None:
            return None
        observed_ns, waypoints = self._previous
        if not running_since_ns <= observed_ns <= stamp_ns:
            return None
        steps = round((stamp_ns - observed_ns) / self._contract.step_period_ns)
        return waypoints[min(steps, len(waypoints) - 1)]

    def _start(self, observation: Observation, previous: Waypoint | None) -> Waypoint:
        action, arm = self._action, self._config.arm
        measured = self._state(observation, action.joints)[-1]
        if previous and action.delta_from == "previous_target" and "absolute" not in action.space:
            # Targets must not run away from an arm that is blocked or slow.
            far = np.take(arm.limit("max_tracking_error"), [*map(arm.joints.index, action.joints)])
            if (np.abs(previous.joints - measured) <= far).all():
                return previous
        return Waypoint(measured)

    def _state(self, observation: Observation, joints: tuple[str, ...]) -> Array:
        return observation.state[:, [self._contract.state_joints.index(name) for name in joints]]

    def _check(self, actions: Array) -> None:
        expected = (self._action.chunk_length, self._action.dimensions)
        if actions.shape != expected:
            raise CheckpointError(
                f"the policy gave actions of shape {actions.shape}; its contract says {expected}"
            )
        for step, column in np.argwhere(~(np.abs(actions) < _MAX_VALUE)):
            raise UnreachableError(
                f"step {step + 1} of {len(actions)} is unreachable: the policy gave "
                f"{actions[step, column]:g} as its value {column + 1}"
            )

    def _check_state(self) -> None:
        contract = self._contract
        needed = () if self._action.space == "joint_absolute" else self._action.joints
        if contract.state == "tool_pose":
            if self._config.gripper is None:
                raise ConfigError(
                    "The checkpoint reads the fingers, but the config has no gripper."
                )
            needed = self._config.joints
        for name in needed:
            if name not in contract.state_joints:
                raise CheckpointError(
                    f"The contract's state or actions are computed from {name}, but its "
                    f"state_joints are {', '.join(contract.state_joints)}."
                )


def _convert(values: Array, source: Gripper, to: Gripper) -> Array:
    closure = (values - source.open) / (source.closed - source.open)
    return to.open + closure * (to.closed - to.open)
