"""Where a robot's config and a checkpoint's contract disagree.

Each function takes one part of the config, and yields whole sentences with both values and a cure.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from vla_ros.config.arm_setup import ArmSetup
from vla_ros.config.sections import Motion, Sampling
from vla_ros.config.streams import ForceStream, SensorStream
from vla_ros.contract import FORCE, FORCE_AXES, Contract

# A share of the value. It lets 29.97 Hz pass for 30.
_SAME_SETTING = 0.002


def of_sampling(sampling: Sampling, contract: Contract) -> Iterator[str]:
    trained = {
        "frame_rate_hz": 1e9 / contract.frame_period_ns,
        "history": contract.history,
        "history_skip": contract.history_skip,
        "decision_skip": contract.decision_skip,
        "action_skip": contract.action_skip,
        "chunk_length": contract.action.chunk_length,
        "force_window_s": contract.window_ns(next(iter(contract.all_sensors), None)) / 1e9,
    }
    for key, theirs in trained.items():
        ours = getattr(sampling, key)
        if ours is not None and abs(ours - theirs) > _SAME_SETTING * theirs:
            yield (
                f"sampling.{key} is {ours:g}, but the checkpoint's contract has {theirs:g}. "
                "Remove the setting, or use a checkpoint trained with it."
            )


def of_cameras(cameras: Collection[str], contract: Contract) -> Iterator[str]:
    for camera in contract.cameras:
        if camera.name not in cameras:
            yield (
                f"The checkpoint needs a camera named '{camera.name}'; cameras has "
                f"{', '.join(cameras)}. Add it, or rename the one with that view."
            )
    if not contract.cameras:
        yield (
            "The checkpoint's contract has no camera, but a robot is sampled at a camera's "
            "frames. Train on recordings that have one."
        )


def of_arms(robot: Sequence[ArmSetup], contract: Contract) -> Iterator[str]:
    moved = contract.action.arms
    if len(moved) > len(robot):
        yield (
            "The checkpoint moves two arms, but the config has no second_arm section. Add one, or "
            "use a checkpoint for one arm."
        )
    elif len(moved) < len(robot):
        yield (
            "The checkpoint moves one arm, but the config has a second_arm. Use a config with "
            "only the arm that is to move, or a checkpoint for two."
        )
    for action, setup in zip(moved, robot, strict=False):
        # It names none only where the number of arms has kept `Config.bind` from naming them.
        unbound = not action.joints and len(moved) != len(robot)
        if set(action.joints) != set(setup.arm.joints) and not unbound:
            yield (
                f"{setup.key_prefix}arm.joints is {', '.join(setup.arm.joints)}, but the "
                f"checkpoint moves {', '.join(action.joints)}. If it is another robot's, give one "
                "for this robot: `vla-ros train` makes one from recordings."
            )
        if action.gripper and not setup.gripper:
            yield (
                f"The checkpoint moves a gripper, but the config has no {setup.key_prefix}gripper. "
                "Add that section, or use a checkpoint trained without one."
            )


def of_motion(motion: Motion, contract: Contract) -> Iterator[str]:
    if motion.temporal_ensemble is not None and (motion.mode or contract.mode) == "synchronous":
        yield (
            "motion.temporal_ensemble averages chunks that overlap, and in synchronous mode "
            "none do. Set motion.mode to asynchronous."
        )


def of_sensors(
    streams: Mapping[str, ForceStream | SensorStream], contract: Contract
) -> Iterator[str]:
    for sensor in contract.all_sensors:
        name, stream = sensor.name, streams.get(sensor.name)
        if stream is None:
            section = name if sensor.tared else f"sensors.{name}"
            flag = "`--force none`" if name == FORCE else "a `--sensor` that leaves it out"
            yield (
                f"The checkpoint reads {name}, but the config has no {section} section. Add one, "
                f"or use a checkpoint trained with {flag}."
            )
        elif sensor.tared != isinstance(stream, ForceStream) or (
            sensor.tared and sensor.columns != FORCE_AXES
        ):
            yield (
                f"The checkpoint's contract and the config disagree on whether {name} is an arm's "
                f"force sensor. Such a one has tared true, and the columns {', '.join(FORCE_AXES)}."
            )
        elif isinstance(stream, SensorStream) and set(stream.joints) not in (
            set(),
            set(sensor.columns),
        ):
            yield (
                f"sensors.{name}.joints is {', '.join(stream.joints)}, but the checkpoint reads "
                f"{', '.join(sensor.columns)}. Remove the setting, or use a checkpoint trained "
                "with it."
            )
