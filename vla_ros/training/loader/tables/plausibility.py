"""Refuses values that cannot be what the contract will say they are, before they reach an arm."""

import numpy as np
from numpy.typing import NDArray

from vla_ros.actions.arm_space import convert
from vla_ros.config import Config
from vla_ros.errors import ConfigError
from vla_ros.recordings.datasets.table import Values
from vla_ros.training.loader.settings import CLOSURE
from vla_ros.training.loader.tables.columns import Columns, Part

# How far beyond its limits a joint's value may be, as a share of its range. In teleoperation the
# leader arm reaches a little further than its follower.
_JOINT_MARGIN = 0.25
# The same for a gripper, as a share of its stroke.
_GRIPPER_MARGIN = 0.5
# An arm follows its targets closely. Actions that are usually further than this from the state are
# not absolute joint positions.
_MAX_MEDIAN_GAP_RAD = 0.5
# These three are far above what an arm does in a demonstration, so that only wrong units or a wrong
# action space exceed them.
_MAX_RAD_PER_S = 30.0
_MAX_M_PER_S = 6.0
_MAX_REACH_M = 5.0
_CHECK_SPACE = "Check action_space, and whether the dataset is in other units."

Limits = dict[str, tuple[float, float]]


def joint_limits(config: Config | None) -> Limits:
    return {
        joint: (low, high)
        for arm in (config.arms if config else ())
        for joint, low, high in zip(
            arm.joints, arm.limit("min_position"), arm.limit("max_position"), strict=True
        )
    }


def check_values(
    state: Values, actions: Values, columns: Columns, limits: Limits, fps: float, where: str
) -> None:
    """Raise ConfigError if an episode's values contradict their declared units or action space.

    Args:
        state: The finite rows, (T, joints), already converted to the contract's units.
        actions: The same rows' actions, (T, D), converted too.
        columns: What those columns are declared to be.
        limits: Each joint's lowest and highest position. If empty, only grippers are checked.
        fps: The table's rows a second, which turns a bound on speed into one on a delta.
        where: Names the episode in the error.
    """
    action = columns.action
    _check_joints(state, columns.state, limits, f"{where} has the state")
    if action.space == "joint_absolute":
        _check_joints(actions, columns.actions, limits, f"{where} has the action")
    _check_grippers(state, columns.state, f"{where} has the state")
    _check_grippers(actions, columns.actions, f"{where} has the action")
    if not limits:
        return

    arm_columns = np.setdiff1d(np.arange(actions.shape[1]), columns.actions.grippers)
    names, values = (
        [columns.actions.names[column] for column in arm_columns],
        actions[:, arm_columns],
    )
    if action.space == "joint_absolute":
        gaps_rad = np.median(np.abs(values - state[:, arm_columns]), axis=0)
        for column in np.flatnonzero(gaps_rad > _MAX_MEDIAN_GAP_RAD):
            raise ConfigError(
                f"{where} has actions of {names[column]} that are mostly {gaps_rad[column]:.2f} "
                "rad from its state, so they are not its targets. Give action_space: joint_delta, "
                "joint_velocity, cartesian_delta or cartesian_absolute."
            )
        return
    scales = np.full(len(arm_columns), action.scale)
    bounds: NDArray[np.float64] = np.full(len(arm_columns), _MAX_RAD_PER_S)
    if action.cartesian:
        is_rotation = np.arange(len(arm_columns)) % 6 >= 3
        scales[is_rotation], bounds[~is_rotation] = action.rotation_scale, _MAX_M_PER_S
        if action.space == "cartesian_absolute":
            bounds = np.where(is_rotation, 4 * np.pi, _MAX_REACH_M)
    if action.space.endswith("delta"):
        bounds /= fps
    # Not the maximum: one glitch of a tracker says nothing of the units.
    sizes = np.quantile(np.abs(values), 0.9, axis=0)
    for column in np.flatnonzero(sizes * scales > bounds):
        raise ConfigError(
            f"{where} has actions of {sizes[column]:.3g} in {names[column]!r}, but as "
            f"{action.space} at most {bounds[column] / scales[column]:.3g} is plausible. "
            + _CHECK_SPACE
        )


def _check_joints(values: Values, part: Part, limits: Limits, what: str) -> None:
    for column, name in enumerate(part.names):
        if name in limits:
            low, high = limits[name]
            if (value := _outside(values[:, column], low, high, _JOINT_MARGIN)) is not None:
                remedy = "If the dataset is in degrees, give degrees=True (--degrees). Otherwise"
                if part.angles:
                    remedy = "That is after converting degrees, so"
                raise ConfigError(
                    f"{what} {value:.4g} for {name}, far outside its limits of {low:.3g} to "
                    f"{high:.3g}. {remedy} check that the config is this robot's."
                )


def _check_grippers(values: Values, part: Part, what: str) -> None:
    for column, (stored, converted) in zip(part.grippers, part.ranges, strict=False):
        closure = _outside(convert(values[:, column], converted, CLOSURE), 0, 1, _GRIPPER_MARGIN)
        if closure is not None:
            raise ConfigError(
                f"{what} {float(convert(np.array(closure), CLOSURE, stored)):.4g} for "
                f"{part.names[column]!r}, far outside {stored.open:g} (open) to {stored.closed:g} "
                "(closed). Give the dataset's own values as gripper_range=(open, closed) "
                "(--gripper-range)."
            )


def _outside(values: Values, low: float, high: float, margin: float) -> float | None:
    """Return the value that is furthest out, if it is beyond the margin."""
    excess = np.maximum(low - values, values - high)
    return float(values[excess.argmax()]) if excess.max() > margin * (high - low) else None
