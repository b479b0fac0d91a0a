"""`vla-ros predict`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output
from vla_ros.errors import InputError, suggest
from vla_ros.launching.description import given
from vla_ros.parameter_file import DEFAULT_CONFIG

if TYPE_CHECKING:
    from vla_ros.contract import Contract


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
    sensor: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=X,Y,...",
            help="A sensor's steady reading. Repeat it for each of the policy's sensors; a force "
            "sensor that is left out feels no load.",
        ),
    ] = None,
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
    values = _numbers(state, "--state")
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
    # A still scene: every slot of the history shows the same.
    images = {
        camera.name: np.stack([Frame(picture.copy).pixels(camera)] * contract.history)
        for camera, picture in zip(contract.cameras, pictures, strict=True)
    }
    states = np.array([values] * contract.history)
    blank = blank_observation(contract).with_sensors(_steady(contract, sensor or []))
    actions = model.predict(replace(blank, instruction=instruction, images=images, state=states))

    output = Output(as_json)
    output.say("\n".join(" ".join(f"{value:9.5f}" for value in step) for step in actions))
    output.figures({"actions": actions.tolist()})


def _steady(contract: "Contract", flags: list[str]) -> dict[str, Any]:
    """Return each sensor's summaries, (H, features, columns), for a reading that never changes."""
    from vla_ros.timeline.windows import summarise

    texts = dict(flag.partition("=")[::2] for flag in flags)
    known = {sensor.name: sensor for sensor in contract.all_sensors}
    for name in texts.keys() - known.keys():
        hint = suggest(name, known) if known else "Leave --sensor out."
        raise InputError(f"The policy reads no sensor '{name}'. {hint}")
    summaries = {}
    for name, sensor in known.items():
        if name in texts or not sensor.tared:
            reading = tuple(_numbers(texts.get(name, ""), "--sensor"))
            if len(reading) != len(sensor.columns):
                raise InputError(
                    f"The policy was trained on {name}. Give its {len(sensor.columns)} values, "
                    f"from {sensor.columns[0]} to {sensor.columns[-1]}, as --sensor {name}=X,Y,..."
                )
            summary = summarise([reading], None, sensor.features)
            summaries[name] = summary[None].repeat(contract.history, axis=0)
    return summaries


def _numbers(text: str, flag: str) -> list[float]:
    parts = text.strip().strip("[]").replace(",", " ").split()
    try:
        values = [float(part) for part in parts]
    except ValueError as error:
        raise InputError(f"{flag} takes numbers between commas: {error}.") from error
    if not all(abs(value) < float("inf") for value in values):
        raise InputError(f"{flag} must be finite.")
    return values
