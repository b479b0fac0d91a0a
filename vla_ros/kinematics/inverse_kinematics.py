"""Local inverse kinematics: damped least squares, with the limits and singularities as constraints.

It walks from the seed in small steps and never crosses a singularity, so it stays on the seed's
branch. Lengths are divided by a quarter of the chain's, which makes them comparable with radians
on an arm of any size.
"""

from dataclasses import dataclass

import daqp
import numpy as np

from vla_ros.arrays import Array
from vla_ros.kinematics.chain import Chain
from vla_ros.kinematics.pinocchio_import import pinocchio
from vla_ros.kinematics.pose import Pose

# No joint moves further than this many times the tool's move.
_MAX_GAIN = 5.0
# The solver does not bring a singular value of the Jacobian below this.
_LEAST_SINGULAR_VALUE = 0.01
# An arm that starts below this is on the singularity, has no branch, and may leave on either side.
_SINGULAR = 0.001
# For each joint, in one iteration. The linearisation must still hold at its end.
_MAX_STEP_RAD = 0.2
# Of a singular value, after one step. Less, and the step may have crossed the singularity.
_MIN_SHARE_LEFT = 0.25
# The damping starts here, and grows tenfold after each step that does not help...
_MIN_DAMPING = 1e-5
# ...until, beyond this, the steps are too small to matter and the solver gives up.
_MAX_DAMPING = 100.0
# A bound on the time taken. A reachable target needs far fewer.
_ITERATIONS = 100
# An error of this size, in radians or scaled lengths, is far below any arm's accuracy.
_CONVERGED = 1e-6
# The finite difference by which the singular values' slopes are found.
_PROBE_RAD = 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    """The nearest that the tool comes to a target, and by how much it misses."""

    joints: Array
    miss_m: float
    miss_rad: float


class Solver:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._weights = np.repeat([4 / chain.length_m, 1.0], 3)

    def solve(self, target: Pose, seed: Array) -> Solution:
        """Return the joints, within the limits, that bring the tool nearest to a pose.

        Args:
            target: The tool's pose in the base frame.
            seed: Where to start, (joints,). The solution is on the same branch.
        """
        chain = self._chain
        joints = np.clip(seed, chain.low, chain.high)
        error = self._error(target, joints)
        room = _MAX_GAIN * np.linalg.norm(error)
        low, high = np.maximum(chain.low, joints - room), np.minimum(chain.high, joints + room)

        damping = _MIN_DAMPING
        for _ in range(_ITERATIONS):
            if np.linalg.norm(error) < _CONVERGED or damping > _MAX_DAMPING:
                break
            step = self._step(joints, error, low, high, damping)
            trial = joints if step is None else np.clip(joints + step, low, high)
            trial_error = self._error(target, trial)
            progress = np.linalg.norm(error) - np.linalg.norm(trial_error)
            if progress <= 0:
                damping *= 10
                continue
            joints, error, damping = trial, trial_error, max(damping / 10, _MIN_DAMPING)
            if progress < _CONVERGED / 10:
                break
        miss_m, miss_rad = np.linalg.norm((error / self._weights).reshape(2, 3), axis=1)
        return Solution(joints, float(miss_m), float(miss_rad))

    def _step(
        self, joints: Array, error: Array, low: Array, high: Array, damping: float
    ) -> Array | None:
        """Minimise |J step - error|² + damping |step|². None if that leaves the branch."""
        jacobian = self._jacobian(joints)
        left, sizes, right = np.linalg.svd(jacobian, full_matrices=False)
        kept = sizes > _SINGULAR
        left, sizes, right = left[:, kept], sizes[kept], right[kept].T

        def along(positions: Array) -> Array:
            """The Jacobian in these singular vectors. Its diagonal changes sign with the branch."""
            return np.asarray(left.T @ self._jacobian(positions) @ right)

        identity = np.eye(len(joints))
        slopes = [
            (along(joints + _PROBE_RAD * unit).diagonal() - sizes) / _PROBE_RAD for unit in identity
        ]
        step, _, status, _ = daqp.solve(
            jacobian.T @ jacobian + damping * identity,
            -jacobian.T @ error,
            np.ascontiguousarray(np.transpose(slopes)),
            np.concatenate([np.minimum(high - joints, _MAX_STEP_RAD), np.full(len(sizes), 1e30)]),
            np.concatenate(
                [
                    np.maximum(low - joints, -_MAX_STEP_RAD),
                    np.minimum(_LEAST_SINGULAR_VALUE - sizes, 0),
                ]
            ),
        )
        if status < 1:
            return None
        # The constraint is only a linearisation, so check. The determinant's sign would not do:
        # it is the same after crossing two singularities at once.
        after = along(joints + step)
        crossed = np.linalg.eigvals(after / sizes).real.min() < _MIN_SHARE_LEFT
        return None if crossed or np.linalg.norm(after, -2) <= _SINGULAR else np.asarray(step)

    def _error(self, target: Pose, joints: Array) -> Array:
        pose = self._chain.pose(joints)
        turn = pinocchio.log3(target.rotation @ pose.rotation.T)
        return np.asarray(self._weights * [*(target.position_m - pose.position_m), *turn])

    def _jacobian(self, joints: Array) -> Array:
        return np.asarray(self._weights[:, None] * self._chain.jacobian(joints))
