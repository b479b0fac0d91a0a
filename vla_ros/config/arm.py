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
_ROUNDING = 0.01
# Where nothing gives a limit, the one before it is reached in this time.
_RISE_S = {"max_acceleration": 0.25, "max_jerk": 0.08}


class Arm(Schema):
    """Each limit is one number for all joints, or a list in the order of `joints`."""

    joints: JointNames = Field(min_length=1)
    command_topic: Topic
    controller: Literal["trajectory", "forward"] = "trajectory"
    command_rate_hz: Number = Field(default=100.0, ge=10, le=1000)
    latency_s: Latency = 0.0
    speed_scaling_topic: Topic | None = None

    urdf: str = ""
    base_link: str = ""
    tool_link: str = ""
    joint_limits: str = ""
    limit_scale: Number = Field(default=0.25, gt=0, le=1)
    min_position: PerJoint = ()
    max_position: PerJoint = ()
    max_velocity: PositivePerJoint = ()
    max_acceleration: PositivePerJoint = ()
    max_jerk: PositivePerJoint = ()

    max_tracking_error: PositivePerJoint = Field(default=(0.15,), min_length=1)
    max_first_step: PositivePerJoint = Field(default=(0.5,), min_length=1)
    workspace_min_m: Point | None = None
    workspace_max_m: Point | None = None
    floor_m: Number | None = None
    home: tuple[Number, ...] = ()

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
        before = ""
        for key in limits:
            if not limits[key]:
                limits[key] = tuple(
                    self._from_files(key, joint, files, limits.get(before), index)
                    for index, joint in enumerate(self.joints)
                )
            before = key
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
        before: tuple[float, ...] | None,
        index: int,
    ) -> float:
        values = [limits[joint][key] for limits in files if key in limits[joint]]
        # Exporters write 0 for a rate that they do not know.
        values = [value for value in values if isfinite(value) and (key in _POSITIONS or value > 0)]
        if values and key in _POSITIONS:
            return max(values) if key == "min_position" else min(values)
        if values:
            return self.limit_scale * min(values)
        if before and key in _RISE_S:
            return before[index] / _RISE_S[key]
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
        if self.has_workspace and not self.tool_link:
            raise ValueError("a workspace or floor needs tool_link, the link that must stay inside")


class Gripper(GripperRange):
    """`open` and `closed` are positions of `joint`, in the driver's units."""

    joint: str
    command_topic: Topic | None = None
    action: Topic | None = None
    max_effort: Number = Field(default=0.0, ge=0)
    binary: bool = False
    latency_s: Latency = 0.0

    @model_validator(mode="after")
    def _one_output(self) -> "Gripper":
        if (self.command_topic is None) == (self.action is None):
            raise ValueError("give either command_topic or action, and not both")
        return self
