"""Keeps what each force sensor read when its tool was free, for the next motion_node.

A node that starts with the tool pressing would take that for zero, and each restart would add
another limit's worth of force. So the reading is in a file from before any motion until the arm
is idle and unloaded again. A node that is killed meanwhile leaves it there.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from vla_ros.errors import ConfigError
from vla_ros.motion.arms import Arms
from vla_ros.motion.force_zeros import Zero
from vla_ros.motion.supervisor import RefusedError
from vla_ros.schema import Schema
from vla_ros.timeline.force import Wrench


class _Zero(Schema):
    """Version 2 adds where the joints were, so that the tool's weight there can be allowed for."""

    version: Literal[1, 2] = 1
    topic: str
    wrench: Wrench = Field(min_length=6, max_length=6)
    joints: dict[str, float] = Field(default_factory=dict)


class RememberedZeros:
    """Gives the arms' sensors what an earlier node left. A dry run neither reads nor writes.

    Args:
        arms: The supervisor's.
        domain_id: With a sensor's topic, it says whose file is whose.
        sim: The simulated cell has files of its own, which no real robot inherits.
    """

    def __init__(self, arms: Arms, domain_id: int, sim: bool = False) -> None:
        folder = Path(os.environ.get("ROS_HOME") or "~/.ros", "vla_ros", "force_zeros").expanduser()
        self._arms = []
        self._written: dict[Path, Zero | None] = {}
        for arm in arms:
            if arm.setup.force and not arm.dry_run:
                topic = arm.setup.force.topic
                name = hashlib.sha256(f"{sim} {domain_id} {topic}".encode()).hexdigest()[:16]
                path = folder / f"{name}.json"
                self._arms.append((arm, topic, path))
                self._written[path] = arm.sensors.free = _read(path, arm.setup.arm.joints)

    def save(self) -> None:
        """Call it after an operator's request, before anything is commanded.

        Raises:
            RefusedError: The file cannot be written.
        """
        for arm, topic, path in self._arms:
            free = arm.sensors.free
            if free is not None and free != self._written[path]:
                joints = dict(zip(arm.setup.arm.joints, free.position or (), strict=False))
                stored = _Zero(version=2, topic=topic, wrench=free.wrench, joints=joints)
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft = path.with_suffix(".partial")
                    draft.write_text(stored.model_dump_json())
                    draft.replace(path)
                except OSError as error:
                    raise RefusedError(
                        f"the force sensor's zero cannot be kept in {path.parent}: "
                        f"{error.strerror}. Set ROS_HOME to a folder that can be written"
                    ) from error
                self._written[path] = free

    def forget_if_unloaded(self) -> None:
        """Call it now and then while the arms are at rest, and no activity has them."""
        for arm, _, path in self._arms:
            if self._written[path] and not arm.sensor_problem() and arm.sensors.unloaded():
                with suppress(OSError):
                    path.unlink(missing_ok=True)
                    self._written[path] = None


def _read(path: Path, joints: tuple[str, ...]) -> Zero | None:
    try:
        stored = _Zero.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError) as error:
        raise ConfigError(
            f"{path} says that the tool may have been left pressing on something, but cannot be "
            "read. See that the tool is free, and delete the file."
        ) from error
    if stored.joints.keys() != set(joints):
        return Zero(stored.wrench, None)
    return Zero(stored.wrench, tuple(stored.joints[name] for name in joints))
