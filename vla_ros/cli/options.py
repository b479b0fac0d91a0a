"""Options that several verbs share. One left out takes its value from the config."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from vla_ros.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ConfigName = Annotated[
    str, Option("--config", help="A robot's file, or the name of a shipped one.")
]
PolicyKind = Annotated[
    str | None,
    Option("--policy", help="compact, openvla, openvla-oft, lerobot, remote or a plug-in."),
]
Checkpoint = Annotated[
    str | None, Option(help="A folder, a hub name, a server's address, or pick, place or press.")
]
Preset = Annotated[str | None, Option(help="bridge, libero, aloha, droid, or a contract file.")]
PolicyOptions = Annotated[list[str] | None, Option(help="KEY=VALUE for the policy; repeatable.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
ServerPython = Annotated[
    str | None, Option(help="Run the policy in this Python, as a server of its own.")
]
Task = Annotated[str | None, Option(help="The simulated task: pick, place or press.")]
Episodes = Annotated[int, Option(min=1, help="How many episodes.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Chooses the random layouts.")]
Instruction = Annotated[
    str | None, Option(help="The task in words. In simulation {color} and {target} are filled in.")
]
Color = Annotated[str | None, Option(help="The target block's colour. Default: a random one.")]
Target = Annotated[str | None, Option(help="In place: plate or tray. Default: a random one.")]
Light = Annotated[float | None, Option(help="The lamp's brightness; 1 is normal.")]
DelayMs = Annotated[int, Option(min=0, max=600_000, help="How long each inference takes.")]
DomainId = Annotated[int | None, Option(help="The ROS domain. A simulation picks a free one.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object; the rest goes to stderr.")]


def policy_overrides(
    policy: str | None,
    checkpoint: str | None,
    preset: str | None,
    pairs: list[str] | None,
    device: str | None,
    server_python: str | None = None,
) -> dict[str, str | None]:
    """Return the options of a verb that loads a policy, under the config's keys."""
    overrides = {"policy": policy, "checkpoint": checkpoint, "preset": preset, "device": device}
    overrides["server_python"] = server_python
    own = key_values(pairs, "--option")
    return overrides | {f"options.{key}": value for key, value in own.items()}


def key_values(pairs: list[str] | None, flag: str) -> dict[str, str]:
    values = {}
    for pair in pairs or ():
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key.isidentifier() or not value:
            raise BadParameter(f"'{pair}' is not KEY=VALUE.", param_hint=flag)
        values[key] = value
    return values


def read_image(path: Path) -> "NDArray[np.uint8]":
    """Return a file's RGB pixels, the way up that a viewer shows them."""
    import numpy as np
    from PIL import Image, ImageOps

    from vla_ros.contract import MAX_IMAGE_SIDE

    try:
        with Image.open(path) as image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise InputError(f"{path} is over {MAX_IMAGE_SIDE} pixels a side.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip it to white
                upright = Image.fromarray((np.array(upright) >> 8).astype(np.uint8))
            return np.array(upright.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error
