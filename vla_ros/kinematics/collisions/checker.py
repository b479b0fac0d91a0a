"""Answers whether a motion is clear, for one robot in its present surroundings."""

from collections.abc import Sequence

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.body import Part
from vla_ros.kinematics.collisions.model import CollisionModel
from vla_ros.kinematics.collisions.pair_sets import Approach, Gap, PairSet
from vla_ros.kinematics.collisions.sweep import Sweep


class Checker:
    """Remembers each pair's last distance, so the arms' checks are quickest in the order of time.

    Call `settle` before the first check.

    Attributes:
        scene: The obstacles that came after the config's.
    """

    def __init__(self, model: CollisionModel) -> None:
        self.model = model
        self.bodies = [arm.body for arm in model.arms]
        self.scene: Sequence[Part] = ()
        self._own = [PairSet(pairs, [self.bodies[i]]) for i, pairs in enumerate(model.pairs)]
        self._in_scene: list[PairSet] = []
        self._between = PairSet(model.arm_pairs, self.bodies) if model.arm_pairs else None

    @property
    def checks_between_arms(self) -> bool:
        return self._between is not None

    def settle(self, positions: Sequence[Array]) -> None:
        """Take each arm's position, (joints,). What is too near there may come no nearer."""
        for arm, position in enumerate(positions):
            for pairs in self._sets_of(arm):
                pairs.settle([position])
        if self._between:
            self._between.settle(positions)

    def set_scene(self, obstacles: Sequence[Part], positions: Sequence[Array]) -> None:
        """Replace the scene, with the arms at `positions`. Raises ConfigError as the model does."""
        sets = [
            PairSet(self.model.pairs_with(arm, obstacles), [body])
            for arm, body in enumerate(self.bodies)
        ]
        for pairs, position in zip(sets, positions, strict=True):
            pairs.settle([position])
        self.scene, self._in_scene = obstacles, sets if obstacles else []

    def approach(self, arm: int, sweep: Sweep, other_arm: Sweep | None = None) -> Approach | None:
        """Return a pair that cannot be proved to stay apart, or None if the sweep is clear.

        Args:
            arm: The index of the arm that makes the sweep.
            sweep: Where it may go.
            other_arm: Where the other may be meanwhile. Needed if `checks_between_arms`.
        """
        for pairs in self._sets_of(arm):
            if found := pairs.approach([sweep]):
                return found
        if self._between is None:
            return None
        assert other_arm is not None
        return self._between.approach([other_arm, sweep] if arm else [sweep, other_arm], arm)

    def sweep(self, arm: int, *grids: Array) -> Sweep:
        return Sweep(self.bodies[arm], *grids)

    def first_approach(self, paths: Sequence[Array], stride: int) -> Approach | None:
        """Return the first pair that comes too near along the arms' paths.

        Args:
            paths: For each arm, (points, joints), at the same instants.
            stride: The arms are taken to keep time with each other to within so many points.
        """
        for first in range(0, max(len(paths[0]) - 1, 1), stride):
            parts = [path[None, first : first + stride + 1] for path in paths]
            sweeps = [*map(Sweep, self.bodies, parts)]
            for arm, sweep in enumerate(sweeps):
                if found := self.approach(arm, sweep, sweeps[-1 - arm]):
                    return found
        return None

    def nearest(self, positions: Sequence[Array]) -> Gap | None:
        """Return the pair with the least room beyond its margin. None if no pair is checked."""
        gaps = [
            pairs.nearest([position])
            for arm, position in enumerate(positions)
            for pairs in self._sets_of(arm)
        ]
        gaps.append(self._between.nearest(positions) if self._between else None)
        return min(filter(None, gaps), key=lambda gap: gap.distance_m - gap.margin_m, default=None)

    def _sets_of(self, arm: int) -> list[PairSet]:
        return [self._own[arm], *self._in_scene[arm : arm + 1]]
