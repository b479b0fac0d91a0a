"""The units of a checkpoint's arm joints."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from vla_ros.errors import ConfigError
from vla_ros.joint_names import plain
from vla_ros.policies.lerobot.documents import Motor, read_document
from vla_ros.policies.lerobot.options import LeRobotOptions

# LeRobot's degrees take a turn of a 12-bit servo to have this many steps.
_STEPS_PER_TURN = 4095


def conversions(
    options: LeRobotOptions, arms: Sequence[Sequence[str]], columns: Mapping[str, str]
) -> dict[str, tuple[float, float]]:
    """Return each arm joint's (scale, offset), such that radians = scale * model's value + offset.

    Args:
        options: Gives the units, signs, offsets and calibration files.
        arms: Each arm's joints, without its gripper.
        columns: The checkpoint's name for each joint, by which its motor's calibration is found.
    """
    joints = [name for arm in arms for name in arm]
    if len(options.calibration) != (len(arms) if options.units == "normalized" else 0):
        raise ConfigError(
            "units=normalized, and no other unit, needs the option calibration: for each arm the "
            "JSON file that lerobot-calibrate wrote for the follower, under "
            f"~/.cache/huggingface/lerobot/calibration/robots. Found units={options.units} and "
            f"{len(options.calibration)} files."
        )
    for option, values in (("signs", options.signs), ("offsets", options.offsets)):
        if len(values) not in (0, len(joints)):
            raise ConfigError(
                f"The option {option} has {len(values)} values; give one for each of "
                f"{', '.join(joints)}."
            )
    if any(abs(offset) > 2 * math.pi for offset in options.offsets):
        raise ConfigError(f"The option offsets is {options.offsets}; give them in radians.")
    scales = dict.fromkeys(joints, math.radians(1) if options.units == "degrees" else 1.0)
    for arm, location in zip(arms, options.calibration, strict=False):
        motors = read_document(path := Path(location).expanduser(), dict[str, Motor])
        scales |= {name: _calibrated(path, motors, columns.get(name, name)) for name in arm}
    signs, offsets = options.signs or (1,) * len(joints), options.offsets or (0.0,) * len(joints)
    return {
        name: (sign * scales[name], offset)
        for name, sign, offset in zip(joints, signs, offsets, strict=True)
    }


def _calibrated(path: Path, motors: dict[str, Motor], column: str) -> float:
    """Return a motor's radians per normalized unit. Its calibrated range is -100 to 100."""
    names = [name for name in motors if f"_{plain(column)}".endswith(f"_{name.lower()}")]
    if not names:
        raise ConfigError(
            f"{path} has no motor for '{column}'; it has {', '.join(motors)}. Pair each with its "
            "joint in the option joints, as MOTOR:JOINT."
        )
    motor = motors[max(names, key=len)]
    if not 0 < (steps := motor.range_max - motor.range_min) <= _STEPS_PER_TURN:
        raise ConfigError(
            f"{path} gives '{column}' the range {motor.range_min} to {motor.range_max}; expected "
            f"a rising one of at most {_STEPS_PER_TURN} steps. Calibrate the arm again."
        )
    return (-1 if motor.drive_mode else 1) * steps / 200 * math.tau / _STEPS_PER_TURN
