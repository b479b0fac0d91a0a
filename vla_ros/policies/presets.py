"""What published checkpoints do not record about the robots that they were trained on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vla_ros.contract import Action, Camera, Contract, Gripper
from vla_ros.errors import ConfigError, suggest
from vla_ros.policies.libero import libero_contract


@dataclass(frozen=True)
class Preset:
    """A contract for any arm, and defaults for the back end's options. A file's has no name."""

    contract: Contract
    options: dict[str, str] = field(default_factory=dict)
    name: str = ""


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
        name="bridge",
    ),
    "libero": Preset(
        libero_contract(_OPEN_IS_ONE, chunk_length=8), {"image_pipeline": "crop"}, name="libero"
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
        name="aloha",
    ),
}


def find_preset(name_or_path: str) -> Preset:
    """Return a named preset, or one made of a contract file of the user's own."""
    if name_or_path in PRESETS:
        return PRESETS[name_or_path]
    return Preset(read_contract(name_or_path, PRESETS))


def check_gives_state(contract: Contract) -> None:
    """For a model that reads a state: refuse the preset that has none to give."""
    if contract is PRESETS["bridge"].contract:
        raise ConfigError(
            "The checkpoint reads a state, but the preset bridge has none to give: Bridge's is "
            "the WidowX's own tool pose, and the model would get joint angles in its place. Give "
            "the preset that it was trained for, or a contract file whose state is joints or "
            "tool_pose (docs/reference/formats.md)."
        )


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
