"""`vla-ros payload`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, remark
from vla_ros.errors import ConfigError, suggest
from vla_ros.parameter_file import DEFAULT_CONFIG

if TYPE_CHECKING:
    from vla_ros.kinematics.payload_fit import PayloadFit


def payload(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A bag in which the tool tilts and touches nothing.")
    ],
    config: options.ConfigName = DEFAULT_CONFIG,
    sensor: Annotated[
        str, Option(metavar="NAME", help="The force sensor's section: force or second_force.")
    ] = "force",
    namespace: options.BagNamespace = "/",
    as_json: options.Json = False,
) -> None:
    """Fit the tool's weight to a bag, and print the config's lines."""
    from vla_ros.config import load_config
    from vla_ros.kinematics.descriptions import urdf_of
    from vla_ros.kinematics.payload import SensorFrames
    from vla_ros.kinematics.payload_fit import fit_payload
    from vla_ros.recordings.free_motion import read_free_motion, recorded_urdfs
    from vla_ros.recordings.recorded_robot import open_recorded_robot

    settings = load_config(config, namespace=namespace)
    if sensor not in settings.force_sensors:
        known = settings.force_sensors
        raise ConfigError(f"The config has no section '{sensor}'. {suggest(sensor, known)}")
    with open_recorded_robot(path, settings) as (bag, settings):
        setup = next(each for each in settings.robot if each.force_name == sensor)
        urdf = urdf_of(setup.arm, recorded_urdfs(bag, settings))
        if not urdf:
            raise ConfigError(
                "The tool's tilt cannot be told without the arm's URDF. Set arm.urdf, or record "
                "robot_description too."
            )
        frames = SensorFrames(urdf, setup.arm)
        motion = read_free_motion(bag, settings, setup)
    for warning in bag.warnings:
        remark(warning)
    acts_on_robot = settings.force_sensors[sensor].acts_on_robot
    fit = fit_payload(frames, motion.joints, motion.wrenches, motion.frame_id, acts_on_robot)
    keys = {"mass_kg": 0.0} | fit.payload.model_dump(mode="json", exclude_defaults=True)
    lines = _config_lines(sensor, keys)
    output = Output(as_json)
    output.lines([*_findings(fit), "", f"Add to the config's {sensor} section:", "", *lines[1:]])
    output.figures(
        {
            "mass_kg": fit.payload.mass_kg,
            "center_m": fit.payload.center_m,
            "residual_n": fit.residual_n,
            "residual_nm": fit.residual_nm,
            "bias": fit.bias.tolist(),
            "contact_share": fit.contact_share,
            "payload": keys,
            "config_lines": "\n".join(lines),
        }
    )


def _config_lines(sensor: str, keys: dict[str, Any]) -> list[str]:
    """Return the section as the shipped configs indent it. JSON's values are YAML's too."""
    values = [f"        {key}: {json.dumps(value)}" for key, value in keys.items()]
    return [f"    {sensor}:", "      payload:", *values]


def _findings(fit: "PayloadFit") -> list[str]:
    found = fit.payload
    center, force, torque = (
        ", ".join(f"{value:.{digits}f}" for value in values)
        for values, digits in ((found.center_m, 3), (fit.bias[:3], 1), (fit.bias[3:], 2))
    )
    lines = [
        f"The sensor feels {found.mass_kg:.3f} kg, with its centre at ({center}) m."
        if found.mass_kg
        else "The sensor feels no weight: its driver takes that off, or there is no tool.",
        f"Its bias is ({force}) N and ({torque}) N m.",
        f"The fit leaves {fit.residual_n:.2f} N and {fit.residual_nm:.3f} N m (RMS).",
    ]
    if fit.contact_share >= 0.01:
        lines.append(
            f"{fit.contact_share:.0%} of the samples look like contacts, and are left out."
        )
    if found.reversed:
        lines.append(
            "The weight has the opposite sign to the one expected: acts_on is wrong, or the "
            "driver takes off more than the tool weighs."
        )
    if found.down:
        lines.append("The base is not as level as the URDF says.")
    return lines
