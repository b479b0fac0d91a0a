"""Keeps the arms from themselves, each other and the obstacles: checks every plan and its stops."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from vla_ros.arrays import Array, interpolated
from vla_ros.config import Config, to_ns
from vla_ros.config.arm import Arm
from vla_ros.config.robot_files import read_urdf
from vla_ros.errors import ConfigError, MessageError
from vla_ros.motion.plan import Plan
from vla_ros.motion.problems import Kind, Problem
from vla_ros.motion.splicer import Steps
from vla_ros.motion.stop_paths import StopPaths, stop_paths

if TYPE_CHECKING:
    from vla_ros.kinematics.collisions.checker import Checker
    from vla_ros.kinematics.collisions.pair_sets import Approach, Gap
    from vla_ros.kinematics.collisions.planning_scene import Scene
    from vla_ros.kinematics.collisions.sweep import Sweep
    from vla_ros.motion.plan_sender import PlanSender

# An arm may still be where it was commanded this long ago, beyond its `latency_s`.
_LAG_NS = 100_000_000
# A plan is shorter than the horizon by its lead, give or take 10 ms for the controller's cycle.
_USUAL_LEAD_NS = 40_000_000
# A manual move is checked at points this far apart in time, and so many of them at once.
_MOVE_SPACING_NS = 40_000_000
_MOVE_POINTS = 12


class CollisionGuard:
    """Lets an arm pass until it has a URDF, or if that has no shapes.

    Raises ConfigError if the config names all the URDFs, and they or its shapes cannot be used.

    Attributes:
        senders: Each arm's. The supervisor adds them.
        checker: None while nothing is checked.
        scene_awaited: Set while there is a planning scene that has not come. It says what to do.
    """

    def __init__(self, config: Config) -> None:
        self.senders: list[PlanSender] = []
        self.checker: Checker | None = None
        self.scene_awaited: str | None = None
        self._warnings: list[str] = []
        self._scene: Scene | None = None
        self._scene_error: str | None = None
        self._config = config
        self._error: str | None = None
        self._settled = self._build_waits = False
        self._stops: list[StopPaths] = []
        self._urdfs: list[str | None] = [None] * len(config.arms)
        if config.collisions.enabled:
            self._urdfs = [_own_urdf(arm, config.dry_run) for arm in config.arms]
            self._build()

    @property
    def slowed(self) -> bool:
        """Whether an arm follows its steps at less than their own pace."""
        return any(sender.pace.slowed for sender in self.senders)

    @property
    def warnings(self) -> list[str]:
        """Sentences on what is not checked."""
        if self._config.collisions.enabled and None in self._urdfs and self.checker is None:
            return ["there is no URDF, so collisions are not checked"]
        octomap = self._scene is not None and self._scene.has_octomap
        return self._warnings + ["the planning scene's octomap is not checked"] * octomap

    def load_urdf(self, arm: int, urdf: str) -> None:
        """Take a published description, if it has the arm and the config names no other."""
        settings = self._config.arms[arm]
        if settings.urdf or not self._config.collisions.enabled or urdf == self._urdfs[arm]:
            return
        if not any(f"{q}{settings.joints[0]}{q}" in urdf for q in "\"'"):
            return  # a gripper's driver may publish its own
        loses_shapes = _has_shapes(self._urdfs[arm]) and not _has_shapes(urdf)
        if self.checker and loses_shapes and not self._config.collisions.needs_shapes:
            return  # another publisher's outline of the robot must not end the checking
        self._urdfs[arm], self._build_waits = urdf, True
        self.update()

    def update(self) -> None:
        """Build the model of a new URDF. That would hold up a stop, so the arms must be at rest."""
        if not self._build_waits:
            return
        if self._has_work() and not all(sender.output.finished for sender in self.senders):
            return
        self._build_waits, self._error = False, None
        try:
            self._build()
        except ConfigError as error:
            self._error = str(error)

    def problem(self) -> Problem | None:
        """Say why collisions that are to be checked cannot be."""
        reason = self._error
        if self.checker is not None:
            reason = self._scene_error or (self.scene_awaited if self._scene is None else None)
        if self._build_waits:
            reason = "a new URDF has come, which is read once the arm is at rest"
        if reason is None and None in self._urdfs and self._must_wait_for_urdf():
            reason = "there is no URDF. Set arm.urdf, or publish /robot_description"
        return (
            Problem(Kind.COLLISION, f"collisions cannot be checked: {reason}") if reason else None
        )

    def settle(self, positions: Sequence[Array]) -> None:
        """Begin a motion from each arm's position. What is too near there may come no nearer."""
        if self.checker is not None:
            self.checker.settle(positions)
            self._settled = True

    def on_planning_scene(self, message: Any) -> bool:
        """Take a moveit_msgs/PlanningScene. An arm that is heading for a new obstacle stops.

        Returns:
            Whether it could be read. If not, only a whole scene lets the arms move again.
        """
        from vla_ros.kinematics.collisions.planning_scene import Scene

        before, had_error = self._scene or Scene(), self._scene_error is not None
        try:
            self._scene = before.after(message)
        except MessageError as error:
            self._scene_error = f"in MoveIt's planning scene, {error}"
            return False
        if had_error or self._scene != before:
            self._apply_scene()
        return True

    def approach(self, arm: int, plan: Plan) -> "Approach | None":
        """Return what a plan of that arm's, or a stop from anywhere on it, would come too near."""
        if self.checker is None:
            return None
        if not self._settled:
            self.settle(self._commanded())
        other = self._reserved(1 - arm) if self.checker.checks_between_arms else None
        return self.checker.approach(arm, self._sweep(arm, plan), other)

    def move_problem(
        self, subject: str, origins: Sequence[Array], paths: Sequence[Steps | None]
    ) -> Problem | None:
        """Say what a manual move would come too near. Its plans are checked as any others.

        Args:
            subject: What to call the move.
            origins: Where each arm starts, (joints,).
            paths: Each arm's steps, or None if it stays.
        """
        if self.checker is None:
            return None
        self.settle(origins)
        end_ns = max(int(path.due_ns[-1]) for path in paths if path)
        times_ns = range(0, end_ns + _MOVE_SPACING_NS, _MOVE_SPACING_NS)
        tracks = [
            interpolated(times_ns, [0, *path.due_ns.tolist()], np.vstack([origin, path.arm]))
            if path
            else np.tile(origin, (len(times_ns), 1))
            for origin, path in zip(origins, paths, strict=True)
        ]
        found = self.checker.first_approach(tracks, _MOVE_POINTS)
        return collision(subject, found) if found else None

    def nearest(self, positions: Sequence[Array]) -> "Gap | None":
        """Return the pair with the least room beyond its margin, with the arms at `positions`."""
        return self.checker.nearest(positions) if self.checker else None

    def _must_wait_for_urdf(self) -> bool:
        """A dry run does without, and an arm with a fence is refused for that already."""
        config = self._config
        unfenced = any(
            urdf is None and not arm.has_workspace
            for arm, urdf in zip(config.arms, self._urdfs, strict=True)
        )
        return config.collisions.needs_shapes and unfenced and not config.dry_run

    def _has_work(self) -> bool:
        """Whether there are shapes to check, or the config says that there must be."""
        return self._config.collisions.needs_shapes or any(map(_has_shapes, self._urdfs))

    def _build(self) -> None:
        # Where shapes are needed, no arm moves until each has its URDF.
        if None in self._urdfs and (self._config.collisions.needs_shapes or not self._has_work()):
            return
        arms = self._config.arms
        urdfs = [urdf or _shapeless(arm) for arm, urdf in zip(arms, self._urdfs, strict=True)]
        self.checker, self._settled = None, False
        if not self._has_work():
            self._warnings = ["the URDF has no collision shapes, so collisions are not checked"]
            return
        # Only these load Pinocchio.
        from vla_ros.kinematics.collisions.checker import Checker
        from vla_ros.kinematics.collisions.model import CollisionModel

        try:
            model = CollisionModel(self._config, urdfs)
        except ConfigError as error:
            if all(arm.urdf for arm in self._config.arms):
                raise ConfigError(f"Collisions cannot be checked: {error}.") from error
            raise
        length_ns = to_ns(self._config.motion.horizon_s) - _USUAL_LEAD_NS
        self._stops = [stop_paths(arm, length_ns) for arm in self._config.arms]
        self.checker, self._warnings = Checker(model), model.warnings
        self._apply_scene()

    def _apply_scene(self) -> None:
        if self.checker is None or self._scene is None:
            return
        try:
            self.checker.set_scene(self._scene, self._commanded())
        except ConfigError as error:
            self._scene_error = f"in MoveIt's planning scene, {error}"
            return
        self._scene_error = None
        for index, sender in enumerate(self.senders):
            output = sender.output
            if not output.wanted or output.finished:
                continue
            if found := self.approach(index, output.plan.since(output.time.now_ns)):
                output.interruption = collision("the path", found)

    def _commanded(self) -> list[Array]:
        outputs = [sender.output for sender in self.senders]
        return [output.plan.state_at(output.time.now_ns)[0] for output in outputs]

    def _sweep(self, arm: int, *plans: Plan) -> "Sweep":
        assert self.checker is not None
        grids = [
            self._stops[arm].grid(plan) if len(plan.states) > 1 else plan.states[:1, :1]
            for plan in plans
        ]
        return self.checker.sweep(arm, *grids)

    def _reserved(self, arm: int) -> "Sweep":
        """Return all that an arm may still pass through, however it is slowed or stopped."""
        sender = self.senders[arm]
        since_ns = sender.output.time.ago(_LAG_NS + to_ns(self._config.arms[arm].latency_s))
        plans = [sender.output.plan]
        # If its last message is lost, the controller stays on the plan before.
        if sender.replaced is not None and sender.replaced.end_ns > since_ns:
            plans.append(sender.replaced)
        return self._sweep(arm, *(plan.since(since_ns) for plan in plans))


def _has_shapes(urdf: str | None) -> bool:
    return "<collision" in (urdf or "")


def _shapeless(arm: Arm) -> str:
    """Return a stand-in for an arm's missing URDF, so that the other arm can still be checked."""
    robot = ElementTree.Element("robot", name="unknown")
    inner = [f"after_{joint}" for joint in arm.joints]
    links = [arm.base_link or "base", *inner[:-1], arm.tool_link or inner[-1]]
    for link in links:
        ElementTree.SubElement(robot, "link", name=link)
    for name, (parent, child) in zip(arm.joints, pairwise(links), strict=True):
        joint = ElementTree.SubElement(robot, "joint", name=name, type="continuous")
        ElementTree.SubElement(joint, "parent", link=parent)
        ElementTree.SubElement(joint, "child", link=child)
    return ElementTree.tostring(robot, "unicode")


def _own_urdf(arm: Arm, dry_run: bool) -> str | None:
    """A dry run may do without the file, as `eval` does on a machine that only trains."""
    try:
        return read_urdf(arm.urdf) if arm.urdf else None
    except ConfigError:
        if dry_run:
            return None
        raise


def collision(subject: str, approach: "Approach") -> Problem:
    """Return the hold for a motion, such as "the policy", that comes too near to something."""
    return Problem(Kind.COLLISION, f"{subject} would bring {approach}")
