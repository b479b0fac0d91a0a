"""Answers whether a motion is clear, for one robot in its present surroundings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.body import Part
from vla_ros.kinematics.collisions.model import CollisionModel
from vla_ros.kinematics.collisions.pair_sets import Approach, Gap, Pair, PairSet
from vla_ros.kinematics.collisions.planning_scene import Scene, SceneObject
from vla_ros.kinematics.collisions.scene_pairs import ObjectPairs, pairs_of_held, pairs_of_obstacle
from vla_ros.kinematics.collisions.sweep import Sweep


class Checker:
    """Remembers each pair's last distance, so checks are quickest in the order of time.

    Args:
        model: The robot, and the config's obstacles.
        margin_m: If given, this replaces the margin of each of the model's pairs.
    """

    def __init__(self, model: CollisionModel, margin_m: float | None = None) -> None:
        def pair_set(pairs: Iterable[Pair], *arms: int) -> PairSet:
            if margin_m is not None:
                pairs = (replace(pair, margin_m=margin_m, yield_m=0.0) for pair in pairs)
            return PairSet([*pairs], [self._bodies[arm] for arm in arms])

        self.model = model
        self._bodies = [arm.body for arm in model.arms]
        own = [pair_set(pairs, arm) for arm, pairs in enumerate(model.pairs)]
        between = pair_set(model.arm_pairs, 0, 1) if model.arm_pairs else None
        self._fixed = ObjectPairs(model.obstacles, own, between)
        self._scene = Scene()
        self._objects: dict[SceneObject, ObjectPairs] = {}

    @property
    def checks_between_arms(self) -> bool:
        return self._fixed.between is not None

    @property
    def obstacles(self) -> list[Part]:
        """The config's, and the scene's."""
        return [part for group in self._groups() for part in group.parts if not part.segment]

    def settle(self, positions: Sequence[Array]) -> None:
        """Take each arm's position, (joints,). What is too near there may come no nearer."""
        for group in self._groups():
            _settle(group, positions)

    def set_scene(self, scene: Scene, positions: Sequence[Array]) -> None:
        """Take a planning scene, with the arms at `positions`.

        Raises:
            ConfigError: It names a frame or link that is unknown. The last scene then stands.
        """
        held = self._held(scene)
        same_rules = replace(scene, objects={}) == replace(self._scene, objects={})
        same_held = held == self._held(self._scene)
        kept = self._objects if same_rules and same_held else {}
        objects: dict[SceneObject, ObjectPairs] = {}
        held_parts: list[list[Part]] = [[] for _ in self._bodies]
        for each in held:
            arm, group = pairs_of_held(self.model, scene, each)
            objects[each] = kept.get(each, group)
            held_parts[arm] += objects[each].parts
        for each in (each for each in scene.objects.values() if each not in held):
            objects[each] = kept.get(each) or pairs_of_obstacle(self.model, scene, each, held_parts)
        for each in objects.keys() - kept.keys():
            _settle(objects[each], positions)
        self._scene, self._objects = scene, objects

    def sweep(self, arm: int, *grids: Array) -> Sweep:
        return Sweep(self._bodies[arm], *grids)

    def approach(self, arm: int, sweep: Sweep, other_arm: Sweep | None = None) -> Approach | None:
        """Return a pair that cannot be proved to stay apart, or None if the sweep is clear.

        Args:
            arm: The index of the arm that makes the sweep.
            sweep: Where it may go.
            other_arm: Where the other may be meanwhile. Needed if `checks_between_arms`.
        """
        groups = self._groups()
        for group in groups:
            if found := group.own[arm].approach([sweep]):
                return found
        for pairs in (group.between for group in groups if group.between):
            assert other_arm is not None
            if found := pairs.approach([other_arm, sweep] if arm else [sweep, other_arm], arm):
                return found
        return None

    def first_approach(self, paths: Sequence[Array], stride: int) -> Approach | None:
        """Return the first pair that comes too near along the arms' paths.

        Args:
            paths: For each arm, (points, joints), at the same instants.
            stride: The arms are taken to keep time with each other to within so many points.
        """
        for first in range(0, max(len(paths[0]) - 1, 1), stride):
            parts = [path[None, first : first + stride + 1] for path in paths]
            sweeps = [*map(Sweep, self._bodies, parts)]
            for arm, sweep in enumerate(sweeps):
                if found := self.approach(arm, sweep, sweeps[-1 - arm]):
                    return found
        return None

    def nearest(self, positions: Sequence[Array]) -> Gap | None:
        """Return the pair with the least room beyond its margin. None if no pair is checked."""
        gaps: list[Gap | None] = []
        for group in self._groups():
            gaps += [pairs.nearest([at]) for pairs, at in zip(group.own, positions, strict=True)]
            gaps.append(group.between.nearest(positions) if group.between else None)
        return min(filter(None, gaps), key=lambda gap: gap.distance_m - gap.margin_m, default=None)

    def _held(self, scene: Scene) -> list[SceneObject]:
        """What is attached to a link that stands still is an obstacle like any other."""
        attached = (each for each in scene.objects.values() if each.link)
        return [each for each in attached if self.model.frame(each.link) is None]

    def _groups(self) -> list[ObjectPairs]:
        return [self._fixed, *self._objects.values()]


def _settle(group: ObjectPairs, positions: Sequence[Array]) -> None:
    for pairs, position in zip(group.own, positions, strict=True):
        pairs.settle([position])
    if group.between:
        group.between.settle(positions)
