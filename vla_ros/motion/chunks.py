"""Checks a chunk's form, and splits it by arm."""

from math import isfinite
from operator import ge

from vla_ros.config import Config
from vla_ros.contract import MAX_CHUNK_LENGTH
from vla_ros.errors import MessageError
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.problems import Kind, Problem, Severity
from vla_ros.motion.splicer import Steps

# Ten minutes. Longer times are most likely in the wrong unit.
_MAX_CHUNK_NS = 600_000_000_000


def steps_of(chunk: Trajectory, config: Config) -> list[Steps]:
    """Return each arm's steps, timed from the observation, or raise MessageError."""
    times_ns = chunk.times_ns.tolist()
    if not 0 < len(times_ns) <= MAX_CHUNK_LENGTH:
        raise MessageError(f"it has {len(times_ns)} steps, and may have 1 to {MAX_CHUNK_LENGTH}")
    if not all(map(isfinite, chunk.positions.ravel().tolist())):
        raise MessageError("it holds NaN or infinity")
    if any(map(ge, [0, *times_ns], times_ns)) or times_ns[-1] > _MAX_CHUNK_NS:
        raise MessageError("its times must increase from above zero to at most ten minutes")
    if unknown := sorted(set(chunk.joints) - set(config.joints)):
        raise MessageError(f"it names '{unknown[0]}', which the config does not have")
    parts = []
    for setup in config.robot:
        gripper, grip = setup.gripper, None
        if gripper is not None and gripper.joint in chunk.joints:
            grip = chunk.columns((gripper.joint,))[:, 0]
        parts.append(Steps(chunk.times_ns, chunk.columns(setup.arm.joints), grip))
    return parts


def malformed(error: MessageError) -> Problem:
    return Problem(Kind.CHUNK, f"bad action chunk: {error}", Severity.FAULT)
