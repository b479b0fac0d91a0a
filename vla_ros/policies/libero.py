"""LIBERO's robot and scenes, as its models were trained on them. Several back ends run those."""

import numpy as np

from vla_ros.arrays import Array
from vla_ros.contract import Action, Camera, Contract, Gripper
from vla_ros.errors import ConfigError

# An action of 1 puts the goal of robosuite's controller 0.05 m or 0.5 rad from the measured pose.
# That controller is a soft spring, and in robosuite's own recordings the tool covers this share of
# the way before the next action replaces the goal. A position controller would cover all of it.
_COVERED = 0.24

# Where the Panda's base stands in the world frame of each kind of scene, in metres. The first is
# that of most tasks, and is level with its table, as a real arm usually is.
_BASES_M = {
    "table": (-0.66, 0.0, 0.912),
    "living room": (-0.51, 0.0, 0.42),
    "floor": (-0.6, 0.0, 0.0),
}
# Where the tool is at the start of every episode, from the base.
_START_M = np.array([0.45, 0.0, 0.26])
# Statistics leave out the extremes, and the start is near the top of most episodes.
_MARGIN_M = 0.1


def libero_contract(gripper: Gripper, chunk_length: int) -> Contract:
    """Return the contract of a model that was trained on LIBERO's table scenes.

    Args:
        gripper: The model's values for open and closed, which differ between model families.
        chunk_length: The steps to play before the model is asked again.
    """
    return Contract(
        # The renderer's images are upside down. The datasets turn them by half a turn, which
        # leaves them upright but mirrored.
        cameras=tuple(Camera(name=name, flip="left_right") for name in ("scene", "wrist")),
        state="tool_pose",
        base_position_m=_BASES_M["table"],
        frame_period_ns=50_000_000,
        frame_tolerance=1.5,
        action=Action(
            space="cartesian_delta",
            delta_from="measured",
            scale=0.05 * _COVERED,
            rotation_scale=0.5 * _COVERED,
            clip=1.0,
            gripper=gripper,
            binary_gripper=True,
            chunk_length=chunk_length,
        ),
        mode="synchronous",
    )


def in_trained_scene(contract: Contract, low: Array, high: Array) -> Contract:
    """Return `contract` with the base where it stood in the scenes that a model was trained on.

    Args:
        contract: One from `libero_contract`.
        low, high: The range of the state in training, which begins with the tool's position.

    Raises:
        ConfigError: The positions are from none of LIBERO's scenes.
    """
    for base_m in _BASES_M.values():
        start_m = base_m + _START_M
        if ((low[:3] - _MARGIN_M <= start_m) & (start_m <= high[:3] + _MARGIN_M)).all():
            return contract.model_copy(update={"base_position_m": base_m})
    raise ConfigError(
        f"In training the tool went from {low[:3].round(2).tolist()} to "
        f"{high[:3].round(2).tolist()} m, which is in none of LIBERO's scenes, so the origin of "
        "its state is unknown. As the preset, give a contract file whose base_position_m says "
        "where the arm's base was (docs/reference/formats.md)."
    )
