"""What published checkpoints do not record about the robots that they were trained on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vla_ros.contract import Action, Camera, Contract, Gripper
from vla_ros.errors import ConfigError, suggest


@dataclass(frozen=True)
class Preset:
    """A contract for any arm, and defaults for the back end's options."""

    contract: Contract
    options: dict[str, str] = field(default_factory=dict)


_OPEN_IS_ONE = Gripper(open=1, closed=0)

# All three are synchronous. LIBERO's and ALOHA's own evaluations finish each chunk before they look
# again. Bridge's does not wait, but its chunk is a single step, which on all but the fastest GPUs
# would be overdue before the model had given it.
PRESETS = {
    "bridge": Preset(
        Contract(
            cameras=(Camera(name="scene"),),
            frame_period_ns=200_000_000,
            action=Action(
                space="cartesian_delta",
                delta_from="previous_target",
                rotation="euler",
                gripper=_OPEN_IS_ONE,
                chunk_length=1,
            ),
            mode="synchronous",
        ),
        {"unnorm_key": "bridge_orig", "image_pipeline": "resize", "chunk": "5"},
    ),
    "libero": Preset(
        Contract(
            cameras=(Camera(name="scene"), Camera(name="wrist")),
            state="tool_pose",
            frame_period_ns=50_000_000,
            frame_tolerance=1.5,
            action=Action(
                space="cartesian_delta",
                delta_from="measured",
                scale=0.05,
                rotation_scale=0.5,
                gripper=_OPEN_IS_ONE,
                binary_gripper=True,
                chunk_length=8,
            ),
            mode="synchronous",
        ),
        {"image_pipeline": "crop"},
    ),
    "aloha": Preset(
        Contract(
            cameras=tuple(
                Camera(name=name, width=256, height=256, resize="bicubic")
                for name in ("scene", "left_wrist", "right_wrist")
            ),
            state_gripper=_OPEN_IS_ONE,
            frame_period_ns=40_000_000,
            action=Action(space="joint_absolute", chunk_length=25).with_arms(
                [((), _OPEN_IS_ONE)] * 2
            ),
            mode="synchronous",
        ),
        {"image_pipeline": "crop", "bounds": "minmax"},
    ),
}


def find_preset(name_or_path: str) -> Preset:
    """Return a named preset, or one made of a contract file of the user's own."""
    if name_or_path in PRESETS:
        return PRESETS[name_or_path]
    return Preset(read_contract(name_or_path, PRESETS))


def read_contract(preset: str, known: Iterable[str]) -> Contract:
    """Read the contract file given as a preset. `known` are the names that it was not."""
    path = Path(preset).expanduser()
    if not path.exists():
        raise ConfigError(
            f"The preset '{preset}' is neither a known one nor a contract file. "
            + suggest(preset, known)
        )
    contract = Contract.load(path)
    if not contract.cameras:
        raise ConfigError(f"The preset {path} has no cameras. Name at least one.")
    return contract
