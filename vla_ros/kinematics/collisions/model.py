"""Builds the robot's collision model from its URDFs and the config. Models are shared."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import ArmSetup, Config
from vla_ros.config.arm import Arm, Gripper
from vla_ros.config.collisions import Collisions
from vla_ros.config.robot_files import read_robot_file
from vla_ros.errors import ConfigError, suggest
from vla_ros.kinematics.collisions import shapes
from vla_ros.kinematics.collisions.body import Body, Part
from vla_ros.kinematics.collisions.description import Description, disabled_pairs
from vla_ros.kinematics.collisions.meshes import shape_of
from vla_ros.kinematics.collisions.own_pairs import own_pairs
from vla_ros.kinematics.collisions.pair_sets import Pair

FLOOR = "floor"
# A URDF whose two arms start this near to each other does not say where they stand.
_SAME_PLACE_M = 0.005
_ARM_KEYS: tuple[str, ...] = (
    "joints",
    "min_position",
    "max_position",
    "urdf",
    "base_link",
    "tool_link",
    "floor_m",
)
_ARM_KEYS += ("admittance_topic", "max_yield_m")
_NO_COMMON_FRAME = (
    "nothing says where the second arm stands. Set collisions.second_base_m and second_base_rpy. "
    "If the arms cannot reach each other, and there are no obstacles, set "
    "collisions.between_arms: false"
)


class ArmModel:
    """An arm's body and parts, and the pairs among them and its floor.

    Args:
        robot: All arms, without what does not bear on their shapes.
        index: This one's.
        urdf: Its description.
        base: (4, 4), flat: its base's pose in the first arm's.
        settings: The config's section, as JSON.
        shape_files: The texts of the section's `shape_files`.

    Attributes:
        yield_m: How far it may leave its command, under an admittance controller.
        bare: The links that move and can be seen, but have no collision shape.
        shared: The links that are part of both arms, such as a torso.
    """

    def __init__(
        self,
        robot: tuple[ArmSetup, ...],
        index: int,
        urdf: str,
        base: tuple[float, ...],
        settings: str,
        shape_files: tuple[str, ...],
    ) -> None:
        setup, section = robot[index], Collisions.model_validate_json(settings)
        description = Description(urdf, setup.arm.urdf)
        theirs = _links_of_only(description, robot[-1 - index], setup)
        links = [link for link in description.links if link not in theirs]
        self.body = body = Body(description, setup, np.reshape(base, (4, 4)), links)
        self.shared = set(links) - _links_of_only(description, setup, robot[-1 - index])
        self.shared = self.shared if theirs else set()

        sources = dict.fromkeys(links, description)
        for file in map(Description, shape_files, section.shape_files):
            sources |= {link: file for link in file.links if link in sources}
        self.parts = _link_parts(body, sources)
        for name, extra in section.shapes.items():
            if extra.link in sources:
                shape = shape_of(extra, f"collisions.shapes.{name}")
                self.parts.append(body.part(name, extra.link, shape))
        if (listed := section.touch_links) is not None:
            self.parts = [
                replace(p, touches=p.name in listed or p.link in listed) for p in self.parts
            ]
        self.parts = [part if part.segment else replace(part, touches=False) for part in self.parts]
        self.moving = [part for part in self.parts if part.segment]
        self.levers = {part: body.levers(part) for part in self.moving}
        solid = {part.link for part in self.parts}
        self.bare = [
            link
            for link in links
            if body.segments[link] and link not in solid and sources[link] is description
            if description.links[link].find("visual") is not None
        ]

        self.yield_m, around = setup.arm.yield_room_m, []
        if setup.arm.floor_m is not None:
            around.append(Part(FLOOR, shapes.floor(setup.arm.floor_m).moved(body.base)))
        self.own_pairs = [
            *own_pairs(body, around + self.parts, section.self_margin_m, self.yield_m)
        ]


_arm_model = lru_cache(maxsize=16)(ArmModel)


class CollisionModel:
    """Raises ConfigError for what is missing or misnamed. It does not change once it is built.

    The world's frame is the first arm's `base_link`.

    Args:
        config: The robot.
        urdfs: Each arm's description.

    Attributes:
        pairs: For each arm, those with itself and with all that stands still.
        arm_pairs: Those of a moving part of the first arm, and one of the second.
        obstacles: The config's.
        bases: For each arm, its base's (4, 4) pose in the world, or None if that is not known.
        world_link: The link that is the world's frame.
        warnings: Sentences on what is not checked.
    """

    def __init__(self, config: Config, urdfs: Sequence[str]) -> None:
        self.settings = settings = config.collisions
        files = tuple(read_robot_file("shape_files", file) for file in settings.shape_files)
        self.bases = bases = _bases(config, urdfs)
        own = settings.model_dump_json(
            include={"shapes", "shape_files", "touch_links", "self_margin_m"}
        )
        robot = tuple(map(_geometry_of, config.robot))
        self.arms = [
            _arm_model(
                robot, index, urdf, tuple((np.eye(4) if base is None else base).flat), own, files
            )
            for index, (urdf, base) in enumerate(zip(urdfs, bases, strict=True))
        ]
        self._links = {link for arm in self.arms for link in arm.body.segments}
        self._check_names(files)
        self.world_link = config.arm.base_link or next(iter(self.arms[0].body.segments))
        self.warnings = self._what_is_unchecked(config)
        self.obstacles = [self._obstacle(name) for name in settings.obstacles]
        self._disabled = disabled_pairs(settings.srdf, self._links) if settings.srdf else set()
        self._allowed = {frozenset(pair.split()) for pair in settings.allowed_pairs}

        self.pairs = [
            [pair for pair in arm.own_pairs if not self._exempt(pair.moving, pair.other, True)]
            + self.pairs_with(index, self.obstacles)
            for index, arm in enumerate(self.arms)
        ]
        self.arm_pairs: list[Pair] = []
        if len(self.arms) == 2 and settings.between_arms and all(arm.moving for arm in self.arms):
            if bases[1] is None:
                raise ConfigError(_NO_COMMON_FRAME)
            self._pair_the_arms(one_urdf=urdfs[0] == urdfs[1])

    def pairs_with(
        self, index: int, obstacles: Iterable[Part], parts: Sequence[Part] | None = None
    ) -> list[Pair]:
        """Return the pairs of obstacles with some `parts` of an arm, or with all that move."""
        arm = self.arms[index]
        parts = arm.moving if parts is None else parts
        levers = {p: arm.levers[p] if p in arm.levers else arm.body.levers(p) for p in parts}
        pairs = [
            Pair(part, obstacle, self.settings.margin_m, levers[part]).yielding(arm.yield_m)
            for part, obstacle in product(parts, obstacles)
            if not (part.touches and obstacle.touches) and not self._exempt(part, obstacle, False)
        ]
        if pairs and self.bases[index] is None:
            raise ConfigError(_NO_COMMON_FRAME)
        return pairs

    def frame(self, link: str) -> Array | None:
        """Return (4, 4): the pose in the world of a link that does not move. None for any other."""
        for arm, base in zip(self.arms, self.bases, strict=True):
            if base is not None and arm.body.segments.get(link) == 0:
                return arm.body.link_pose(link)
        return None

    def _pair_the_arms(self, one_urdf: bool) -> None:
        margin_m, (first, second) = self.settings.margin_m, self.arms
        for one, other in product(first.parts, second.parts):
            if one.link in first.shared or other.link in second.shared:
                continue  # each arm has these among its own
            if self._exempt(one, other, one_urdf):
                continue
            named = [
                replace(one, name=_of("first", one)),
                replace(other, name=_of("second", other)),
            ]
            mine, theirs = (one, other) if one_urdf else named
            if one.segment and other.segment:
                levers = first.levers[one], second.levers[other]
                self.arm_pairs.append(
                    Pair(mine, theirs, margin_m, *levers).yielding(first.yield_m + second.yield_m)
                )
            elif one.segment:
                self.pairs[0].append(
                    Pair(mine, theirs, margin_m, first.levers[one]).yielding(first.yield_m)
                )
            elif other.segment:
                self.pairs[1].append(
                    Pair(theirs, mine, margin_m, second.levers[other]).yielding(second.yield_m)
                )

    def _exempt(self, one: Part, other: Part, by_srdf: bool) -> bool:
        """An SRDF knows nothing of the config's shapes, so it speaks only of a link's own."""
        names = product((one.name, one.link), (other.name, other.link))
        if self._allowed and any(frozenset(each) in self._allowed for each in names):
            return True
        return by_srdf and frozenset((one.name, other.name)) in self._disabled

    def _obstacle(self, name: str) -> Part:
        obstacle, key = self.settings.obstacles[name], f"collisions.obstacles.{name}"
        frame = self.frame(obstacle.link) if obstacle.link else np.eye(4)
        if frame is None:
            still = [link for link in self._links if self.frame(link) is not None]
            raise ConfigError(
                f"{key}.link is '{obstacle.link}', which is no link that stands still. "
                f"{suggest(obstacle.link, still)}"
            )
        return Part(name, shape_of(obstacle, key).moved(frame), touches=obstacle.touchable)

    def _check_names(self, shape_files: Sequence[str]) -> None:
        settings, links = self.settings, self._links
        carried = links | settings.shapes.keys()
        uses = [(f"shapes.{name}.link", each.link, links) for name, each in settings.shapes.items()]
        uses += [("touch_links", name, carried) for name in settings.touch_links or ()]
        anything = carried | settings.obstacles.keys() | {FLOOR}
        uses += [
            ("allowed_pairs", name, anything) for name in " ".join(settings.allowed_pairs).split()
        ]
        for text, location in zip(shape_files, settings.shape_files, strict=True):
            uses += [
                (f"shape_files ({location})", n, links) for n in Description(text, location).links
            ]
        for key, name, known in uses:
            if name not in known:
                raise ConfigError(
                    f"collisions.{key} has '{name}', which the URDF lacks. {suggest(name, known)}"
                )

    def _what_is_unchecked(self, config: Config) -> list[str]:
        warnings = []
        for setup, arm in zip(config.robot, self.arms, strict=True):
            name = f"{setup.key_prefix}arm"
            if not arm.moving:
                lack = f"the URDF has no collision shapes for {name}"
                if self.settings.needs_shapes:
                    raise ConfigError(f"{lack}. Give some in collisions.shape_files")
                warnings.append(f"{lack}, so its collisions are not checked")
                continue
            if arm.bare:
                warnings.append(f"{', '.join(arm.bare)} of {name}: no collision shape")
            if arm.body.assumed:
                warnings.append(f"{', '.join(arm.body.assumed)}: taken to stay at zero")
            gripper, given = setup.gripper, self.settings.shapes or self.settings.shape_files
            if gripper and not given and arm.body.description.child_of(gripper.joint) is None:
                warnings.append(
                    f"the URDF lacks {gripper.joint}. If it lacks the gripper too, give its shapes "
                    "in collisions.shapes"
                )
        return warnings


def _geometry_of(setup: ArmSetup) -> ArmSetup:
    """Return an arm with only the keys that shape it, so that configs can share its model."""
    arm = Arm.model_construct(**{key: getattr(setup.arm, key) for key in _ARM_KEYS})
    gripper = setup.gripper and Gripper.model_construct(
        joint=setup.gripper.joint, open=setup.gripper.open, closed=setup.gripper.closed
    )
    return ArmSetup(arm, gripper, None, setup.key_prefix)


def _of(which: str, part: Part) -> str:
    return f"the {which} arm's {part.name}"


def _link_parts(body: Body, sources: dict[str, Description]) -> list[Part]:
    """Return the parts of every link, or raise one error that names all that cannot be read."""
    parts, errors = [], []
    for link, source in sources.items():
        try:
            found = source.shapes_of(link, concave=not body.segments[link])
        except ConfigError as error:
            errors.append(str(error))
        else:
            parts += [body.part(link, link, shape) for shape in found]
    if errors:
        raise ConfigError(
            f"{'; '.join(errors)}. Install the robot's description here, or replace the shapes of "
            "those links with collisions.shape_files"
        )
    return parts


def _links_of_only(description: Description, one: ArmSetup, other: ArmSetup) -> set[str]:
    """Return the links on the branch of `one`, in a description that has both arms."""
    own, theirs = (_first_link(description, setup) for setup in (one, other))
    if one == other or own is None or theirs is None:
        return set()
    branch = set(description.ancestors(own)) - set(description.ancestors(theirs))
    return {link for link in description.links if branch & set(description.ancestors(link))}


def _first_link(description: Description, setup: ArmSetup) -> str | None:
    links = filter(None, map(description.child_of, setup.arm.joints))
    return min(links, key=lambda link: len(description.ancestors(link)), default=None)


def _bases(config: Config, urdfs: Sequence[str]) -> list[Array | None]:
    """Return the pose of each arm's base in the world, or None where nothing gives it."""
    settings = config.collisions
    if len(config.robot) == 1:
        return [np.eye(4)]
    if settings.second_base_m:
        rpy = settings.second_base_rpy or (0, 0, 0)
        return [np.eye(4), shapes.placement(settings.second_base_m, rpy)]
    description = Description(urdfs[0], config.arm.urdf)
    firsts = [_first_link(description, setup) for setup in config.robot]
    if urdfs[0] != urdfs[1] or not all(firsts):
        return [np.eye(4), None]
    starts = [description.pose_at_zero(link or "")[:3, 3] for link in firsts]
    if np.linalg.norm(starts[0] - starts[1]) < _SAME_PLACE_M:
        return [np.eye(4), None]
    first, second = (description.pose_at_zero(arm.base_link) for arm in config.arms)
    return [np.eye(4), np.linalg.inv(first) @ second]
