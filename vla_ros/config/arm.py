"""The config's sections for an arm and its gripper, with the limits filled in from their files."""

from math import isfinite
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from vla_ros.config.robot_files import Limits, moveit_limits, urdf_limits
from vla_ros.contract import Gripper as GripperRange
from vla_ros.errors import ConfigError, suggest
from vla_ros.schema import JointNames, Latency, Number, Positive, Schema, Topic

_as_list = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
PerJoint = Annotated[tuple[Number, ...], _as_list]
PositivePerJoint = Annotated[tuple[Positive, ...], _as_list]
Point = tuple[Number, Number, Number]

_POSITIONS = ("min_position", "max_position")
_RATES = ("max_velocity", "max_acceleration", "max_jerk")
# A limit may lie this far beyond the robot's files, in rad or rad/s, for having been rounded.
_ROUNDING = 0.01
# Where nothing gives an acceleration, top speed is reached in this time. Likewise, where nothing
# gives a jerk, top acceleration.
_RISE_S = {"max_acceleration": 0.25, "max_jerk": 0.08}


class Arm(Schema):
    """Each limit is one number for all joints, or a list in the order of `joints`."""

    joints: JointNames = Field(
        min_length=1,
        description="Exactly the controller's joints; for a forward controller, in its order.",
    )
    command_topic: Topic = Field(description="The controller's joint_trajectory or commands topic.")
    controller: Literal["trajectory", "forward"] = Field(
        default="trajectory",
        description="The kind of controller. A forward one is sent the plan's positions one by "
        "one.",
    )
    command_rate_hz: Number = Field(
        default=100.0,
        ge=10,
        le=1000,
        description="The rate of commands to a forward controller that does not give its own.",
    )
    latency_s: Latency = Field(
        default=0.0, description="How late the arm acts on a command, in seconds."
    )
    speed_scaling_topic: Topic | None = Field(
        default=None, description="A UR's speed scaling: Float64, in per cent."
    )

    urdf: str = Field(
        default="",
        description="A path or package:// address. Without it, the kinematics come from "
        "robot_description.",
    )
    base_link: str = Field(
        default="",
        description="The frame of the workspace and of Cartesian actions. Empty is the URDF's "
        "root.",
    )
    tool_link: str = Field(
        default="",
        description="The link that Cartesian actions move, and that must stay in the workspace.",
    )
    joint_limits: str = Field(
        default="", description="A MoveIt joint_limits.yaml, as a path or package:// address."
    )
    limit_scale: Number = Field(
        default=0.25,
        gt=0,
        le=1,
        description="The share of the files' velocity, acceleration and jerk that is used.",
    )
    min_position: PerJoint = Field(
        default=(), description="Each joint's lowest position, in rad or m. Default: the files'."
    )
    max_position: PerJoint = Field(
        default=(), description="Each joint's highest position, in rad or m. Default: the files'."
    )
    max_velocity: PositivePerJoint = Field(
        default=(),
        description="Each joint's top speed, in rad/s or m/s. Default: the files', scaled.",
    )
    max_acceleration: PositivePerJoint = Field(
        default=(),
        description="Each joint's top acceleration, in rad/s² or m/s². Default: the files', "
        "scaled.",
    )
    max_jerk: PositivePerJoint = Field(
        default=(),
        description="Each joint's top jerk, in rad/s³ or m/s³. Default: the files', scaled.",
    )

    max_tracking_error: PositivePerJoint = Field(
        default=(0.15,),
        min_length=1,
        description="How far a joint may be from its command, in rad or m.",
    )
    max_first_step: PositivePerJoint = Field(
        default=(0.5,),
        min_length=1,
        description="How far a chunk's first target may be from the arm, in rad or m.",
    )
    workspace: Literal["none"] | None = Field(
        default=None,
        description="none says that the arm may move with neither a box nor a floor.",
    )
    workspace_min_m: Point | None = Field(
        default=None,
        description="The lowest x, y and z of the box that the tool stays in, in base_link.",
    )
    workspace_max_m: Point | None = Field(
        default=None,
        description="The highest x, y and z of the box that the tool stays in, in base_link.",
    )
    floor_m: Number | None = Field(
        default=None, description="The height in base_link that the arm stays above."
    )
    home: tuple[Number, ...] = Field(
        default=(), description="The joint positions that vla/home goes to."
    )

    @property
    def has_workspace(self) -> bool:
        return self.workspace_min_m is not None or self.floor_m is not None

    def limit(self, key: str) -> tuple[float, ...]:
        """Return the limit called `key`, with one value for each joint."""
        values: tuple[float, ...] = getattr(self, key)
        return values * len(self.joints) if len(values) == 1 else values

    @model_validator(mode="after")
    def _complete(self) -> "Arm":
        for key in (*_POSITIONS, *_RATES, "max_tracking_error", "max_first_step", "home"):
            count = len(self.home if key == "home" else self.limit(key))
            if count not in (0, len(self.joints)):
                choice = "" if key == "home" else ", or one for all"
                raise ValueError(
                    f"{key} has {count} values for {len(self.joints)} joints; "
                    f"give one for each joint{choice}"
                )
        try:
            arm = self.model_copy(update=self._missing_limits())
        except ConfigError as error:
            raise ValueError(str(error)) from error
        arm._check_ranges()
        return arm

    def _missing_limits(self) -> dict[str, tuple[float, ...]]:
        """A limit in the config stands as it is. The files give the rest, and the tighter wins."""
        limits = {key: self.limit(key) for key in (*_POSITIONS, *_RATES)}
        files = self._files() if self.joint_limits or not all(limits.values()) else []
        for file in files:
            self._check_within(file)
        previous_key = ""  # acceleration can be derived from velocity, and jerk from acceleration
        for key in limits:
            if not limits[key]:
                limits[key] = tuple(
                    self._from_files(key, joint, files, limits.get(previous_key), index)
                    for index, joint in enumerate(self.joints)
                )
            previous_key = key
        return limits

    def _files(self) -> list[Limits]:
        files = []
        for location, read in (self.urdf, urdf_limits), (self.joint_limits, moveit_limits):
            if location:
                files.append(limits := read(location))
                for joint in (joint for joint in self.joints if joint not in limits):
                    raise ValueError(f"{location} has no joint '{joint}'. {suggest(joint, limits)}")
        return files

    def _check_within(self, file: Limits) -> None:
        """Refuse a position or velocity limit in the config that is wider than a file's."""
        for key, sign in (("min_position", -1), ("max_position", 1), ("max_velocity", 1)):
            for joint, ours in zip(self.joints, self.limit(key), strict=False):
                theirs = file[joint].get(key)
                if theirs and sign * (ours - theirs) > _ROUNDING:
                    raise ValueError(
                        f"{key} is {ours:g} for {joint}, beyond the {theirs:g} in the robot's "
                        "files. Angles are in radians"
                    )

    def _from_files(
        self,
        key: str,
        joint: str,
        files: list[Limits],
        previous_limit: tuple[float, ...] | None,
        index: int,
    ) -> float:
        """Return one joint's limit: the files' tightest, or one derived from `previous_limit`."""
        values = [limits[joint][key] for limits in files if key in limits[joint]]
        # Exporters write 0 for a rate that they do not know.
        values = [value for value in values if isfinite(value) and (key in _POSITIONS or value > 0)]
        if values and key in _POSITIONS:
            return max(values) if key == "min_position" else min(values)
        if values:
            return self.limit_scale * min(values)
        if previous_limit and key in _RISE_S:
            return previous_limit[index] / _RISE_S[key]
        raise ValueError(
            f"nothing gives {key} for {joint}. Set it, or name a file that has it in urdf or "
            "joint_limits"
        )

    def _check_ranges(self) -> None:
        ranges = zip(self.limit("min_position"), self.limit("max_position"), strict=True)
        for index, (joint, (low, high)) in enumerate(zip(self.joints, ranges, strict=True)):
            if low >= high:
                raise ValueError(f"min_position {low} of {joint} is not below max_position {high}")
            if self.home and not low <= self.home[index] <= high:
                raise ValueError(
                    f"home has {self.home[index]:g} for {joint}, outside its limits of {low:g} to "
                    f"{high:g}. Angles are in radians"
                )
        lows, highs = self.workspace_min_m, self.workspace_max_m
        if (lows is None) != (highs is None):
            raise ValueError("give both workspace_min_m and workspace_max_m, or neither")
        if lows and highs and any(low >= high for low, high in zip(lows, highs, strict=True)):
            raise ValueError(f"workspace_min_m {lows} is not below workspace_max_m {highs}")
        if self.has_workspace and self.workspace:
            raise ValueError("workspace is none, but there is a box or a floor. Remove one of them")
        if self.has_workspace and not self.tool_link:
            raise ValueError("a workspace or floor needs tool_link, the link that must stay inside")


class Gripper(GripperRange):
    """`open` and `closed` are positions of `joint`, in the driver's units."""

    joint: str = Field(description="The gripper's joint in the joint states.")
    open: float = Field(description="The joint's position when open, in the driver's units.")
    closed: float = Field(description="The joint's position when closed, in the driver's units.")
    command_topic: Topic | None = Field(
        default=None,
        description="A topic that takes a Float64MultiArray of one position. Or give action.",
    )
    action: Topic | None = Field(
        default=None,
        description="A GripperCommand or ParallelGripperCommand action. Or give command_topic.",
    )
    max_effort: Number = Field(
        default=0.0, ge=0, description="The effort that is sent with each goal of the action."
    )
    binary: bool = Field(
        default=False, description="Command only open or closed, and nothing between."
    )
    latency_s: Latency = Field(
        default=0.0, description="How late the gripper acts on a command, in seconds."
    )

    @model_validator(mode="after")
    def _one_output(self) -> "Gripper":
        if (self.command_topic is None) == (self.action is None):
            raise ValueError("give either command_topic or action, and not both")
        return self
