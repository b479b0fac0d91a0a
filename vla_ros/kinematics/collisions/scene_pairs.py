"""The pairs that a planning scene adds to a model. Each object has sets of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from vla_ros.errors import ConfigError
from vla_ros.kinematics.collisions.body import Part
from vla_ros.kinematics.collisions.model import CollisionModel
from vla_ros.kinematics.collisions.pair_sets import Pair, PairSet
from vla_ros.kinematics.collisions.planning_scene import Scene, SceneObject

# A held object is not checked against the wrist that holds it, which it is always near.
_WRIST_SEGMENTS = 2


@dataclass(frozen=True)
class ObjectPairs:
    """`own` has a set for each arm. `between` is for what one arm holds, and the other arm."""

    parts: Sequence[Part]
    own: Sequence[PairSet]
    between: PairSet | None = None


def pairs_of_held(
    model: CollisionModel, scene: Scene, held: SceneObject
) -> tuple[int, ObjectPairs]:
    """Return which arm holds an object, and its pairs with all but the scene's other objects."""
    owners = [index for index, arm in enumerate(model.arms) if arm.body.segments.get(held.link)]
    if not owners or held.frame != held.link:
        raise ConfigError(f"'{held.name}' is held by '{held.link}', which is no link of an arm")
    index, settings = owners[0], model.settings
    arm, free = model.arms[index], {held.link, *held.touch_links}
    parts = [
        replace(arm.body.part(held.name, held.link, shape.moved(held.pose)), touches=True)
        for shape in held.shapes
    ]

    def checked(others: Sequence[Part], free: set[str]) -> list[tuple[Part, Part]]:
        others = [o for o in others if o.link not in free and not scene.allows(held.name, o.name)]
        return [*product(parts, others)]

    wrist = arm.body.line(arm.body.segments[held.link])[: _WRIST_SEGMENTS + 1]
    own = [
        Pair(part, other, settings.self_margin_m, arm.body.levers(part, other.segment))
        for part, other in checked([part for part in arm.parts if part.segment not in wrist], free)
    ]
    twin = model.arms[-1 - index] if model.arm_pairs else None
    around = [
        *model.obstacles,
        *(part for part in (twin.parts if twin else ()) if not part.segment),
    ]
    own += model.pairs_with(index, around, parts)
    sets = [PairSet(own if each is arm else [], [each.body]) for each in model.arms]
    if twin is None:
        return index, ObjectPairs(parts, sets)
    between = []
    # With two URDFs the arms may have the same names, and MoveIt then means the holder's.
    for part, other in checked(twin.moving, free - arm.body.segments.keys()):
        sides = [(part, arm.body.levers(part)), (other, twin.levers[other])]
        (first, first_levers), (second, second_levers) = sides[::-1] if index else sides
        pair = Pair(first, second, settings.margin_m, first_levers, second_levers)
        between.append(pair.yielding(arm.yield_m + twin.yield_m))
    return index, ObjectPairs(parts, sets, PairSet(between, [each.body for each in model.arms]))


def pairs_of_obstacle(
    model: CollisionModel, scene: Scene, obstacle: SceneObject, held: Sequence[Sequence[Part]]
) -> ObjectPairs:
    """Return an obstacle's pairs with the arms, and with the parts that each of them holds."""
    frame = model.frame(obstacle.frame)
    if frame is None and scene.root and scene.root[0] == obstacle.frame:
        frame = model.arms[0].body.root @ np.linalg.inv(np.reshape(scene.root[1], (4, 4)))
    if frame is None:
        raise ConfigError(
            f"'{obstacle.name}' is in the frame '{obstacle.frame}', which is no link of the URDF "
            "that stands still"
        )
    parts = [Part(obstacle.name, shape.moved(frame @ obstacle.pose)) for shape in obstacle.shapes]
    sets = []
    for index, arm in enumerate(model.arms):
        moving = [
            part
            for part in (*arm.moving, *held[index])
            if not scene.allows(part.name if part in held[index] else part.link, obstacle.name)
            and part.link not in obstacle.touch_links
        ]
        sets.append(PairSet(model.pairs_with(index, parts, moving), [arm.body]))
    return ObjectPairs(parts, sets)
