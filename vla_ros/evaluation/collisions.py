"""Where a policy's chunks, if they were played as they are, would have made the robot collide."""

from typing import TYPE_CHECKING

import numpy as np

from vla_ros.config import Config
from vla_ros.config.joint_limits import POSITIONS
from vla_ros.config.robot_files import read_urdf
from vla_ros.errors import ConfigError
from vla_ros.evaluation.results import Array, BagResult, Event

if TYPE_CHECKING:
    from vla_ros.kinematics.collisions.checker import Checker

# Shapes that come this near count as touching.
_CONTACT_M = 0.002
# A chunk is sampled so finely that what is not proved clear is within about that distance.
_SPACING_RAD = 0.015
_MAX_POINTS = 2000
# Two arms are compared over so many samples at once. One arm needs no such limit.
_TWO_ARMS_STRIDE = 4
_PREFIX = "collision: "


def contact_checker(config: Config | None) -> "Checker | None":
    """Return a checker with next to no margins, or None if the config does not give the shapes."""
    if config is None or not config.collisions.enabled:
        return None
    try:
        urdfs = [read_urdf(arm.urdf) for arm in config.arms]
    except ConfigError:  # as on a machine that only trains
        return None
    if not config.collisions.needs_shapes and not any("<collision" in urdf for urdf in urdfs):
        return None
    # Only these load Pinocchio.
    from vla_ros.kinematics.collisions.checker import Checker
    from vla_ros.kinematics.collisions.model import CollisionModel

    model = CollisionModel(config, urdfs)
    return Checker(model, _CONTACT_M) if any(arm.moving for arm in model.arms) else None


def colliding(result: BagResult, config: Config, checker: "Checker") -> list[Event]:
    """Return an event for each chunk whose path, from the measured pose on, has a contact."""
    columns = [result.joints.index(name) for arm in config.arms for name in arm.joints]
    decisions = result.decisions
    chunks = np.concatenate([decisions.measured[:, None], decisions.predicted], axis=1)[
        ..., columns
    ]
    # Motion would keep to the position limits.
    low, high = (np.concatenate([arm.limit(key) for arm in config.arms]) for key in POSITIONS)
    endless = [name in arm.continuous_joints for arm in config.arms for name in arm.joints]
    chunks = np.where(endless, chunks, chunks.clip(low, high))
    stride = _TWO_ARMS_STRIDE if checker.checks_between_arms else _MAX_POINTS
    events = []
    for time_s, chunk in zip(result.time_s.tolist(), chunks, strict=True):
        if len(known := chunk[np.isfinite(chunk).all(axis=1)]):
            paths = np.split(_densely(known), [len(config.arm.joints)], axis=1)[: len(config.arms)]
            if found := checker.first_approach(paths, stride):
                events.append(Event(time_s, f"{_PREFIX}{found.moving} with {found.other}"))
    return events


def is_collision(event: Event) -> bool:
    return event.text.startswith(_PREFIX)


def _densely(path: Array) -> Array:
    """Return a path, (points, joints), at evenly spaced points that lie close together."""
    along = np.cumsum([0.0, *np.abs(np.diff(path, axis=0)).max(axis=1)])
    at = np.linspace(0, along[-1], min(2 + int(along[-1] / _SPACING_RAD), _MAX_POINTS))
    return np.transpose([np.interp(at, along, joint) for joint in path.T])
