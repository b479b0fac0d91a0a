"""The config's section on collisions: margins, obstacles, and shapes that the URDF lacks."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vla_ros.schema import Number, Schema, Topic

# Larger numbers are millimetres or degrees, and would put an obstacle where it guards nothing.
MAX_LENGTH_M = 20.0
_MAX_ANGLE_RAD = 6.3


def _in_metres(length: float) -> float:
    if abs(length) > MAX_LENGTH_M:
        raise ValueError(f"{length:g} is over {MAX_LENGTH_M:g}. Lengths are in metres")
    return length


def _in_radians(angle: float) -> float:
    if abs(angle) > _MAX_ANGLE_RAD:
        raise ValueError(f"{angle:g} is over a whole turn. Angles are in radians")
    return angle


def _two_names(pair: str) -> str:
    if len(pair.split()) != 2:
        raise ValueError(f"'{pair}' must be two names with a space between them")
    return pair


Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Length = Annotated[Number, AfterValidator(_in_metres)]
Size = Annotated[Length, Field(gt=0)]
Angle = Annotated[Number, AfterValidator(_in_radians)]


class Solid(Schema):
    """One box, sphere, cylinder or mesh, placed as in a URDF."""

    box_m: tuple[Size, Size, Size] | None = Field(
        default=None, description="A box's whole sizes along x, y and z."
    )
    sphere_radius_m: Size | None = Field(default=None, description="A sphere's radius.")
    cylinder_radius_m: Size | None = Field(default=None, description="A cylinder's radius.")
    cylinder_length_m: Size | None = Field(
        default=None, description="A cylinder's whole length, along z."
    )
    mesh: str = Field(
        default="", description="An STL, OBJ or DAE file, as a path or package:// address."
    )
    mesh_scale: Number = Field(
        default=1.0, gt=0, description="Metres in one unit of the mesh: 0.001 for millimetres."
    )
    position_m: tuple[Length, Length, Length] = Field(
        default=(0.0, 0.0, 0.0), description="Where its centre is, or a mesh's origin."
    )
    rpy: tuple[Angle, Angle, Angle] = Field(
        default=(0.0, 0.0, 0.0), description="Its roll, pitch and yaw, as in a URDF."
    )

    @model_validator(mode="after")
    def _one_form(self) -> "Solid":
        if (self.cylinder_radius_m is None) != (self.cylinder_length_m is None):
            raise ValueError("give both cylinder_radius_m and cylinder_length_m")
        forms = (self.box_m, self.sphere_radius_m, self.cylinder_radius_m, self.mesh)
        if sum(map(bool, forms)) != 1:
            raise ValueError("give exactly one of box_m, sphere_radius_m, cylinder_radius_m, mesh")
        return self


class Obstacle(Solid):
    link: str = Field(
        default="",
        description="The link in whose frame it stands, which must not move. Default: "
        "arm.base_link.",
    )
    touchable: bool = Field(
        default=False, description="Whether the fingers may touch it, as they may a table."
    )


class LinkShape(Solid):
    link: str = Field(min_length=1, description="The link that carries it.")


class Collisions(Schema):
    """What the arms are kept away from."""

    enabled: bool = Field(default=True, description="Check for collisions where there is a URDF.")
    margin_m: Number = Field(
        default=0.02,
        ge=0.002,
        le=0.5,
        description="How far a plan stays from obstacles and the other arm. A stop may use half.",
    )
    self_margin_m: Number = Field(
        default=0.01,
        ge=0.002,
        le=0.1,
        description="How far a plan stays from the arm itself and the floor. A stop may use half.",
    )
    obstacles: dict[str, Obstacle] = Field(
        default_factory=dict, max_length=256, description="What stands in the cell, by name."
    )
    shapes: dict[str, LinkShape] = Field(
        default_factory=dict,
        max_length=64,
        description="What the robot carries and its URDF lacks, such as a tool, by name.",
    )
    shape_files: Names = Field(
        default=(),
        description="Files in URDF's format, whose collision shapes replace those of the links "
        "that they name.",
    )
    srdf: str = Field(
        default="", description="A MoveIt SRDF, whose disabled pairs of links are not checked."
    )
    allowed_pairs: tuple[Annotated[str, AfterValidator(_two_names)], ...] = Field(
        default=(),
        description="More pairs that are not checked, each as 'a b': links, shapes, obstacles or "
        "floor.",
    )
    touch_links: Names | None = Field(
        default=None,
        description="The links and shapes that may touch the floor and touchable obstacles. "
        "Default: the fingers, and what is within 3 cm of tool_link.",
    )
    second_base_m: tuple[Length, Length, Length] | None = Field(
        default=None,
        description="Where second_arm.base_link is in arm.base_link. Default: from a URDF that "
        "has both.",
    )
    second_base_rpy: tuple[Angle, Angle, Angle] | None = Field(
        default=None, description="Its roll, pitch and yaw there. Default: not turned."
    )
    between_arms: bool = Field(
        default=True, description="false says that the two arms cannot reach each other."
    )
    planning_scene: Topic | Literal[""] = Field(
        default="monitored_planning_scene",
        description="The topic of move_group's planning scene. Empty turns that off.",
    )

    @property
    def needs_shapes(self) -> bool:
        """Whether it asks for something that cannot be done without the arm's shapes."""
        asked = self.obstacles or self.shapes or self.shape_files or self.srdf
        return self.enabled and bool(asked)

    @model_validator(mode="after")
    def _consistent(self) -> "Collisions":
        if self.second_base_rpy and not self.second_base_m:
            raise ValueError("second_base_rpy needs second_base_m")
        for name in self.obstacles.keys() & self.shapes.keys():
            raise ValueError(f"'{name}' names both an obstacle and a shape")
        return self
