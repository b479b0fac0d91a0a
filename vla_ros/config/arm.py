"""The config's sections for an arm and its gripper, with the limits filled in from their files."""

from collections.abc import Sequence
from itertools import filterfalse
from math import inf, isfinite, pi, tau
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from vla_ros.config.joint_limits import POSITIONS, RATES, check_within, complete_limits
from vla_ros.config.moveit_limits import moveit_limits
from vla_ros.config.reach import check_fence
from vla_ros.config.robot_files import LimitsFile, read_urdf
from vla_ros.config.urdf import Urdf
from vla_ros.contract import Gripper as GripperRange
from vla_ros.errors import ConfigError, suggest
from vla_ros.schema import JointNames, Latency, Number, Positive, Schema, Topic

_as_list = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
PerJoint = Annotated[tuple[Number, ...], _as_list]
PositivePerJoint = Annotated[tuple[Positive, ...], _as_list]
Point = tuple[Number, Number, Number]

# One degree, taken for a radian, is over the first. The second is half a turn.
_MAX_TOLERANCE_RAD = {"max_tracking_error": 0.8, "max_first_step": 3.15}
# A gripper may be told to go past its joint's limits, so that it squeezes, by this share of them.
_GRIPPER_OVERTRAVEL = 0.1
# More than the grippers of such arms give, in N or in a servo's own units.
_MAX_UNCONFIRMED_EFFORT = 1000.0
# Limits of ±3.14 are meant as a whole turn, and say nothing of where the joint works.
_CLEARLY_UNDER_A_TURN_RAD = tau - 0.5


class Arm(Schema):
    """Each limit is one number for all joints, or a list in the order of `joints`."""

    joints: JointNames = Field(
        min_length=1,
        description="The controller's joints, a gripper's apart. Unless it is a trajectory "
        "controller, in its order.",
    )
    continuous_joints: JointNames = Field(
        default=(),
        description="Those that turn without end, so that the driver's readings may wrap. The "
        "ones that urdf has as continuous are added.",
    )
    command_topic: Topic = Field(description="The topic on which the controller takes commands.")
    controller: Literal["trajectory", "forward", "joint_state"] = Field(
        default="trajectory",
        description="The kind of controller. A forward one is sent the plan's positions one by "
        "one, as a Float64MultiArray. So is a joint_state one, as a JointState.",
    )
    command_rate_hz: Number = Field(
        default=100.0,
        ge=10,
        le=1000,
        description="The rate of positions to a controller that does not give its own.",
    )
    latency_s: Latency = Field(
        default=0.0, description="How late the arm acts on a command, in seconds."
    )
    speed_scaling_topic: Topic | None = Field(
        default=None, description="A UR's speed scaling: Float64, in per cent."
    )
    admittance_topic: Topic | None = Field(
        default=None,
        description="The status topic of an admittance_controller that is chained behind the "
        "trajectory controller. It says that the arm yields.",
    )
    max_yield_m: Number = Field(
        default=0.03,
        gt=0,
        le=0.2,
        description="How far an arm that yields may give way from its command, in metres.",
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

    _only_in_urdf: frozenset[str] = frozenset()  # of `continuous_joints`

    @property
    def has_workspace(self) -> bool:
        return self.workspace_min_m is not None or self.floor_m is not None

    @property
    def yields(self) -> bool:
        """Whether an admittance controller lets the arm give way to a contact."""
        return self.admittance_topic is not None

    @property
    def yield_room_m(self) -> float:
        """How far any part of the arm may be from its command by yielding. 0 for a stiff arm."""
        return self.max_yield_m if self.yields else 0.0

    @property
    def takes_positions(self) -> bool:
        """Whether the controller is sent one position in each cycle, and not trajectories."""
        return self.controller != "trajectory"

    def lists_as_continuous(self, joint: str) -> bool:
        """Whether the config itself says that the joint's readings may wrap.

        A URDF says only that it turns without end, as does a UR3e's wrist, whose readings count on.
        """
        return joint in self.continuous_joints and joint not in self._only_in_urdf

    def works_across_pi(self, joint: str) -> bool:
        """Whether a joint's limits span clearly under a turn, and have π or -π between them."""
        low, high = (self.limit(key)[self.joints.index(joint)] for key in POSITIONS)
        return self.middle_of(joint) is not None and (low < pi < high or low < -pi < high)

    def middle_of(self, joint: str) -> float | None:
        """Return the middle of a joint's position limits, if they span clearly under a turn."""
        low, high = (self.limit(key)[self.joints.index(joint)] for key in POSITIONS)
        return (low + high) / 2 if high - low < _CLEARLY_UNDER_A_TURN_RAD else None

    def limit(self, key: str) -> tuple[float, ...]:
        """Return the limit called `key`, with one value for each joint."""
        values: tuple[float, ...] = getattr(self, key)
        return values * len(self.joints) if len(values) == 1 else values

    @model_validator(mode="after")
    def _complete(self) -> "Arm":
        for key in (*POSITIONS, *RATES, "max_tracking_error", "max_first_step", "home"):
            count = len(self.home if key == "home" else self.limit(key))
            if count not in (0, len(self.joints)):
                choice = "" if key == "home" else ", or one for all"
                raise ValueError(
                    f"{key} has {count} values for {len(self.joints)} joints; "
                    f"give one for each joint{choice}"
                )
        for joint in (joint for joint in self.continuous_joints if joint not in self.joints):
            raise ValueError(
                f"continuous_joints has '{joint}', which is not among joints. "
                f"{suggest(joint, self.joints)}"
            )
        try:
            urdf = self._urdf()
            endless = {*self.continuous_joints, *(urdf.continuous_joints if urdf else ())}
            continuous = tuple(joint for joint in self.joints if joint in endless)
            arm = self.model_copy(update={"continuous_joints": continuous})
            arm._only_in_urdf = frozenset(filterfalse(self.lists_as_continuous, continuous))
            arm = arm.model_copy(update=arm._all_limits(urdf))
            arm._check_fence(urdf)
        except ConfigError as error:
            raise ValueError(str(error)) from error
        arm._check_ranges()
        arm._check_tolerances()
        arm._check_yielding()
        return arm

    def check_against(self, urdf: Urdf) -> None:
        """Raise ConfigError where the limits or the fence go beyond the robot in this URDF."""
        for index, joint in enumerate(self.joints):
            if joint in urdf.joints.limits:
                check_within(joint, self._limits_of(index), urdf.joints)
        self._check_fence(urdf)

    def files_with(self, gripper_joint: str) -> list[LimitsFile]:
        """Return those of the robot's files that have the gripper's joint."""
        files = [urdf.joints] if (urdf := self._urdf()) else []
        if self.joint_limits:
            files.append(moveit_limits(self.joint_limits, [gripper_joint]))
        return [file for file in files if gripper_joint in file.limits]

    def own_urdf(self) -> Urdf:
        """Read `urdf`. Raises ConfigError if that fails, or if it lacks one of the joints."""
        urdf = Urdf(read_urdf(self.urdf), self.urdf)
        self._check_has_joints(urdf.joints)
        return urdf

    def _urdf(self) -> Urdf | None:
        """A config that gives every limit opens without its URDF, as on a machine that trains.

        motion_node does not start without it.
        """
        try:
            return self.own_urdf() if self.urdf else None
        except ConfigError:
            if all(map(self.limit, (*POSITIONS, *RATES))):
                return None
            raise

    def _limits_of(self, index: int) -> dict[str, float]:
        return {key: self.limit(key)[index] for key in (*POSITIONS, *RATES) if self.limit(key)}

    def _all_limits(self, urdf: Urdf | None) -> dict[str, tuple[float, ...]]:
        files = [urdf.joints] if urdf else []
        if self.joint_limits:
            files.append(moveit_limits(self.joint_limits, self.joints))
            self._check_has_joints(files[-1])
        joints = [
            complete_limits(
                joint,
                self._limits_of(index),
                files,
                self.limit_scale,
                continuous=joint in self.continuous_joints,
            )
            for index, joint in enumerate(self.joints)
        ]
        return {key: tuple(joint[key] for joint in joints) for key in (*POSITIONS, *RATES)}

    def _check_has_joints(self, file: LimitsFile) -> None:
        for joint in (joint for joint in self.joints if joint not in file.limits):
            raise ConfigError(f"{file.name} has no joint '{joint}'. {suggest(joint, file.limits)}")

    def _check_fence(self, urdf: Urdf | None) -> None:
        reach_m = urdf.reach_m(self.base_link, self.tool_link) if urdf else None
        check_fence(self.workspace_min_m, self.workspace_max_m, self.floor_m, reach_m)

    def _check_tolerances(self) -> None:
        for key, most in _MAX_TOLERANCE_RAD.items():
            if (value := max(self.limit(key))) > most:
                raise ValueError(
                    f"{key} is {value:g}, and over {most:.3g} it would stop nothing. Angles are "
                    "in radians, and lengths in metres"
                )

    def _check_yielding(self) -> None:
        if self.yields and self.takes_positions:
            raise ValueError(
                f"admittance_topic needs a trajectory controller, but controller is "
                f"{self.controller}"
            )
        if self.yields and not self.tool_link:
            raise ValueError("admittance_topic needs tool_link, at which max_yield_m is measured")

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
        description="A topic that takes its position, or the arm's own if they share a "
        "controller. Or give action.",
    )
    controller: Literal["forward", "joint_state"] = Field(
        default="forward",
        description="What a command_topic of its own takes: a Float64MultiArray of one position, "
        "or a JointState.",
    )
    command_index: int | None = Field(
        default=None,
        ge=0,
        le=64,
        description="Its place among the joints of a controller that it shares with the arm, from "
        "0. By default it is the last.",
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
    silent_at_rest: bool | None = Field(
        default=None,
        description="Whether its driver publishes it only while it moves. By default that is "
        "assumed until the driver shows otherwise.",
    )

    @model_validator(mode="after")
    def _one_output(self) -> "Gripper":
        if (self.command_topic is None) == (self.action is None):
            raise ValueError("give either command_topic or action, and not both")
        return self

    def check_against(self, files: Sequence[LimitsFile]) -> None:
        """Raise ConfigError where an end or the effort is beyond these files, which have `joint`.

        A URDF's effort is the joint's torque, and not what a goal asks for, so it is not read.
        """
        for file in files:
            limits = file.limits[self.joint]
            low, high = limits.get("min_position", -inf), limits.get("max_position", inf)
            slack = _GRIPPER_OVERTRAVEL * (high - low) if isfinite(high - low) else 0.0
            for key, value in (("open", self.open), ("closed", self.closed)):
                if not low - slack <= value <= high + slack:
                    raise ConfigError(
                        f"{key} is {value:g}, but {file.name} limits {self.joint} to between "
                        f"{low:g} and {high:g}. Give the joint's position, in radians or metres"
                    )
            if self.max_effort > (most := limits.get("max_effort", inf)):
                raise ConfigError(
                    f"max_effort is {self.max_effort:g}, beyond the {most:g} in {file.name}"
                )

    def check_effort_is_plausible(self, files: Sequence[LimitsFile]) -> None:
        """Raise ConfigError for a very large effort, unless one of the files allows it."""
        confirmed = any("max_effort" in file.limits[self.joint] for file in files)
        if self.max_effort > _MAX_UNCONFIRMED_EFFORT and not confirmed:
            raise ConfigError(
                f"max_effort is {self.max_effort:g}, and no more than {_MAX_UNCONFIRMED_EFFORT:g} "
                f"is believed. If the gripper really allows it, give {self.joint} that max_effort "
                "in the arm's joint_limits file"
            )
