"""Keeps poses, chunks and plans inside the workspace's box and above its floor."""

from bisect import bisect_left
from typing import TYPE_CHECKING

import numpy as np

from vla_ros.arrays import Array, within
from vla_ros.config.arm import Arm
from vla_ros.config.robot_files import read_urdf
from vla_ros.motion.plan import Plan
from vla_ros.motion.problems import Kind, Problem
from vla_ros.motion.splicer import Steps

if TYPE_CHECKING:
    from vla_ros.kinematics.workspace import Workspace

# A plan is checked at points this far apart.
_PLAN_SPACING_NS = 25_000_000
# A denser chunk is thinned to about this many steps. That is only an early warning: every plan is
# checked in any case.
_CHECKED_STEPS = 25


class Fence:
    """Lets everything pass if the arm has no workspace, or until there is a URDF.

    Attributes:
        urdf_error: Why the last URDF that was published did not fit, if it did not.
    """

    def __init__(self, arm: Arm, horizon_ns: int) -> None:
        self.urdf_error: str | None = None
        self._arm, self._horizon_ns = arm, horizon_ns
        self._workspace: Workspace | None = None
        if arm.has_workspace and arm.urdf:
            self.load_urdf(read_urdf(arm.urdf))

    @property
    def needs_urdf(self) -> bool:
        return self._arm.has_workspace and self._workspace is None

    @property
    def is_loaded(self) -> bool:
        return self._workspace is not None

    def load_urdf(self, urdf: str) -> None:
        """Raises ConfigError if this text does not describe the arm."""
        from vla_ros.kinematics.workspace import Workspace  # only this loads Pinocchio

        self._workspace = Workspace(self._arm, urdf)

    def pose_problem(self, position: Array) -> Problem | None:
        """Say which bound the arm is outside at `position`, of shape (joints,), if any."""
        bound = self._workspace.outside(position) if self._workspace else None
        return _crossing("the present pose has {}. Move it inside, or call vla/home", bound)

    def way_home_problem(self, position: Array, steps: Steps) -> Problem | None:
        """Say which bound the straight way from `position` through `steps` crosses, if any."""
        path = np.vstack([position, steps.arm])
        bound = self._workspace.left_between(path) if self._workspace else None
        return _crossing("the straight way home would take {}. Jog the arm nearer", bound)

    def chunk_problem(
        self, commanded: Array, steps: Steps, age_ns: int, low: Array, high: Array
    ) -> Problem | None:
        """Say which bound the steps of the next horizon would cross.

        Args:
            commanded: Where the arm is commanded now, (joints,).
            steps: Timed from their observation.
            age_ns: How long ago that was.
            low: The least position that a plan may have, (joints,).
            high: The greatest.
        """
        if self._workspace is None:
            return None
        due_ns = steps.due_ns.tolist()
        first, last = bisect_left(due_ns, age_ns), bisect_left(due_ns, age_ns + self._horizon_ns)
        soon = steps.arm[min(first, len(steps.arm) - 1) : max(last, first + 1)]
        soon = within(soon[:: 1 + len(soon) // _CHECKED_STEPS], low, high)
        bound = self._workspace.left_by(np.concatenate([commanded[None], soon]))
        return _crossing("the policy would take {}", bound)

    def plan_problem(self, plan: Plan, braking: bool) -> Problem | None:
        """Say which bound a plan would cross. One that brakes may come nearer to the bounds."""
        if self._workspace is None:
            return None
        check = self._workspace.left_by_braking if braking else self._workspace.left_by
        return _crossing("the path would take {}", check(plan.path(_PLAN_SPACING_NS)))


def _crossing(sentence: str, bound: str | None) -> Problem | None:
    return Problem(Kind.WORKSPACE, sentence.format(bound)) if bound else None
