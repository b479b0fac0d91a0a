"""`vla-ros predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output
from vla_ros.errors import InputError
from vla_ros.launching.description import given
from vla_ros.parameter_file import DEFAULT_CONFIG


def predict(
    image: Annotated[
        list[Path], Option(metavar="FILE", help="An image. Repeat it for each camera, in order.")
    ],
    instruction: Annotated[str, Option(metavar="TEXT", help="The task in words.")],
    state: Annotated[
        str,
        Option(
            metavar="X,Y,...",
            help="The model's state input. Write --state=-1,2 if it starts with a minus.",
        ),
    ] = "",
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    server_python: options.ServerPython = None,
    as_json: options.Json = False,
) -> None:
    """Run a policy once on image files, and print its actions.

    They are un-normalised, and in the model's own convention.
    """
    import numpy as np

    from vla_ros.cli.image_files import read_image
    from vla_ros.config import load_config
    from vla_ros.policies.loading import load_configured
    from vla_ros.policies.policy import blank_observation
    from vla_ros.timeline import Frame

    overrides = options.policy_overrides(policy, checkpoint, preset, option, device, server_python)
    settings = load_config(config, given(overrides))
    pictures = list(map(read_image, image))
    values = _numbers(state)
    if settings.policy == "openvla-oft" and not settings.preset:
        counted = {"images": len(image), **settings.options}
        settings = settings.model_copy(update={"options": counted})
    model = load_configured(settings)

    contract = model.contract
    if len(image) != len(contract.cameras):
        names = ", ".join(camera.name for camera in contract.cameras)
        raise InputError(f"The policy takes one --image for each of: {names}; not {len(image)}.")
    if (
        contract.state_joints
        and contract.state == "joints"
        and len(values) != len(contract.state_joints)
    ):
        raise InputError(f"--state needs a value for each of: {', '.join(contract.state_joints)}.")
    # A still scene: every slot of the history shows the same, and there is no force.
    images = {
        camera.name: np.stack([Frame(picture.copy).pixels(camera)] * contract.history)
        for camera, picture in zip(contract.cameras, pictures, strict=True)
    }
    states = np.array([values] * contract.history)
    blank = blank_observation(contract)
    actions = model.predict(replace(blank, instruction=instruction, images=images, state=states))

    output = Output(as_json)
    output.say("\n".join(" ".join(f"{value:9.5f}" for value in step) for step in actions))
    output.figures({"actions": actions.tolist()})


def _numbers(text: str) -> list[float]:
    parts = text.strip().strip("[]").replace(",", " ").split()
    try:
        values = [float(part) for part in parts]
    except ValueError as error:
        raise InputError(f"--state takes numbers between commas: {error}.") from error
    if not all(abs(value) < float("inf") for value in values):
        raise InputError("--state must be finite.")
    return values
