"""Refuses values that cannot be what the contract will say they are, before they reach an arm."""

import numpy as np
from numpy.typing import NDArray

from vla_ros.actions.arm_space import convert
from vla_ros.config import Config
from vla_ros.errors import ConfigError
from vla_ros.recordings.datasets.table import Values
from vla_ros.training.loader.settings import CLOSURE
from vla_ros.training.loader.tables.columns import Columns, Part

# A leader arm reaches a little further than its follower. These are shares of the range.
_JOINT_MARGIN, _GRIPPER_MARGIN = 0.25, 0.5
_MAX_USUAL_LEAD_RAD = 0.5
_MAX_RAD_PER_S, _MAX_M_PER_S, _MAX_REACH_M = 30.0, 6.0, 5.0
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
    """`state` and `actions` are the finite rows, as served."""
    action = columns.action
    _check_joints(state, columns.state, limits, f"{where} has the state")
    if action.space == "joint_absolute":
        _check_joints(actions, columns.actions, limits, f"{where} has the action")
    _check_grippers(state, columns.state, f"{where} has the state")
    _check_grippers(actions, columns.actions, f"{where} has the action")
    if not limits:
        return

    moving = np.setdiff1d(np.arange(actions.shape[1]), columns.actions.grippers)
    names, values = [columns.actions.names[column] for column in moving], actions[:, moving]
    if action.space == "joint_absolute":
        leads = np.median(np.abs(values - state[:, moving]), axis=0)
        for column in np.flatnonzero(leads > _MAX_USUAL_LEAD_RAD):
            raise ConfigError(
                f"{where} has actions of {names[column]} that are mostly {leads[column]:.2f} rad "
                "from its state, so they are not its targets. Give action_space: joint_delta, "
                "joint_velocity, cartesian_delta or cartesian_absolute."
            )
        return
    scales = np.full(len(moving), action.scale)
    bounds: NDArray[np.float64] = np.full(len(moving), _MAX_RAD_PER_S)
    if action.cartesian:
        turns = np.arange(len(moving)) % 6 >= 3
        scales[turns], bounds[~turns] = action.rotation_scale, _MAX_M_PER_S
        if action.space == "cartesian_absolute":
            bounds = np.where(turns, 4 * np.pi, _MAX_REACH_M)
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
                cure = "If the dataset is in degrees, give degrees=True (--degrees). Otherwise"
                if part.angles:
                    cure = "That is after converting degrees, so"
                raise ConfigError(
                    f"{what} {value:.4g} for {name}, far outside its limits of {low:.3g} to "
                    f"{high:.3g}. {cure} check that the config is this robot's."
                )


def _check_grippers(values: Values, part: Part, what: str) -> None:
    for column, (stored, served) in zip(part.grippers, part.ranges, strict=False):
        closure = _outside(convert(values[:, column], served, CLOSURE), 0, 1, _GRIPPER_MARGIN)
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
