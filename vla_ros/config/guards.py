"""Refuses a force limit or a time that is so large that its guard would never act."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vla_ros.config.robot import Config

# Twice what a collaborative arm's own protective stop allows, and beyond most wrist sensors.
MAX_FORCE_N = 500.0
MAX_TORQUE_NM = 100.0
# The force stop and the tracking rule are blind while their streams are silent.
_MAX_BLIND_S = 2.0
# The other streams only feed the policy.
_MAX_INPUT_AGE_S = 5.0
# The tracking rule lets an arm be this far behind its command.
_MAX_ARM_LATENCY_S = 0.5
# A gripper is told to let go this much earlier.
_MAX_GRIPPER_LATENCY_S = 1.0
# Enough for a large model on a CPU, in synchronous mode.
_MAX_OBSERVATION_AGE_S = 30.0
# An arm that holds moves again by itself, when people may long have taken it for stopped.
_MAX_HOLD_S = 600.0


def check_guards(config: "Config") -> None:
    """Raise ValueError for the first key that is over its bound.

    Times are bounded only where a real arm moves. A slow recording or simulation may need more.
    """
    for name, force in config.force_sensors.items():
        for key, most in (("max_force_n", MAX_FORCE_N), ("max_torque_nm", MAX_TORQUE_NM)):
            if (value := getattr(force, key)) > most:
                raise ValueError(
                    f"{name}.{key} is {value:g}, and over {most:g} it would protect nothing. "
                    "Forces are in N, and torques in N m"
                )
    if config.sim or config.dry_run:
        return
    for key, seconds, most_s in _times(config):
        if seconds > most_s:
            raise ValueError(f"{key} is {seconds:g} s, but a real arm allows at most {most_s:g} s")


def _times(config: "Config") -> Iterator[tuple[str, float, float]]:
    """Yield each time's key, value and bound."""
    listed = {joint for stream in config.joint_states.values() for joint in stream.joints}
    arm_joints = {joint for arm in config.arms for joint in arm.joints}
    for name, stream in config.joint_states.items():
        supplied = arm_joints & set(stream.joints) if stream.joints else arm_joints - listed
        most_s = _MAX_BLIND_S if supplied else _MAX_INPUT_AGE_S
        yield f"joint_states.{name}.stale_s", stream.stale_s, most_s
        yield f"joint_states.{name}.slow_lag_s", stream.slow_lag_s or 0.0, most_s
    for section, streams in (("cameras", config.cameras), ("sensors", config.sensors)):
        for name, other in streams.items():
            yield f"{section}.{name}.stale_s", other.stale_s, _MAX_INPUT_AGE_S
    for setup in config.robot:
        prefix = setup.key_prefix
        yield f"{prefix}arm.latency_s", setup.arm.latency_s, _MAX_ARM_LATENCY_S
        if setup.force:
            yield f"{prefix}force.stale_s", setup.force.stale_s, _MAX_BLIND_S
        if setup.gripper:
            yield f"{prefix}gripper.latency_s", setup.gripper.latency_s, _MAX_GRIPPER_LATENCY_S
    motion = config.motion
    yield "motion.max_observation_age_s", motion.max_observation_age_s, _MAX_OBSERVATION_AGE_S
    yield "motion.max_hold_s", motion.max_hold_s, _MAX_HOLD_S
