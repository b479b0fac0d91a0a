"""The back end's options. docs/reference/back-ends.md describes each."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from vla_ros.contract import ForceFeature, Gripper, Skip
from vla_ros.errors import ConfigError
from vla_ros.policies.loading import Options
from vla_ros.schema import Number, Schema, explaining

Units = Literal["radians", "degrees", "normalized"]


def _split(value: Any) -> list[str]:
    return [part.strip() for part in str(value).split(",") if part.strip()]


def _pairs(value: Any) -> dict[str, str]:
    """Read THEIRS:OURS,..., where a single name stands for both."""
    pairs = [[name.strip() for name in part.split(":")] for part in _split(value)]
    for pair in pairs:
        if len(pair) > 2 or not all(pair):
            raise ValueError(f"'{':'.join(pair)}' is neither NAME nor CHECKPOINT_NAME:ROBOT_NAME")
    for names in ([pair[0] for pair in pairs], [pair[-1] for pair in pairs]):
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"'{name}' is listed twice")
    return {pair[0]: pair[-1] for pair in pairs}


def _gripper_range(value: Any) -> Any:
    if value == "none":
        return value
    if len(parts := _split(value)) != 2:
        raise ValueError(f"expected OPEN,CLOSED or none, but found '{value}'")
    return Gripper(open=float(parts[0]), closed=float(parts[1]))


def _sign(value: int) -> int:
    if abs(value) != 1:
        raise ValueError(f"expected 1 or -1, but found {value}")
    return value


_Listed = BeforeValidator(_split)
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs), Field(max_length=64)]


class LeRobotOptions(Schema):
    dataset: str = ""
    base: str = ""
    fps: Number | None = Field(default=None, ge=0.1, le=1000)
    cameras: Pairs = Field(default_factory=dict)
    joints: Pairs = Field(default_factory=dict)
    gripper: Annotated[Gripper | Literal["none"] | None, BeforeValidator(_gripper_range)] = None
    units: Units | None = None
    calibration: Annotated[tuple[str, ...], _Listed] = ()
    offsets: Annotated[tuple[float, ...], _Listed] = ()
    signs: Annotated[tuple[Annotated[int, AfterValidator(_sign)], ...], _Listed] = ()
    ignore: Annotated[tuple[str, ...], _Listed] = ()
    append_force: Annotated[tuple[ForceFeature, ...], _Listed] = ()
    force_window_s: Number | None = Field(default=None, ge=0.001, le=30)
    decision_skip: Skip | None = None
    rtc: bool | None = None
    fast_path: Literal["auto", "always", "never"] = "auto"

    @classmethod
    def parse(cls, options: Options) -> "LeRobotOptions":
        if len(text := ",".join(map(str, options.values()))) > 20_000:
            raise ConfigError(f"The options have {len(text)} characters; the limit is 20000.")
        with explaining("Bad option for the policy"):
            return cls.model_validate(dict(options))

    @property
    def describes_a_robot(self) -> bool:
        """Whether any option is given that matters only for running on a robot."""
        given = (self.fps, self.joints, self.gripper, self.units)
        return any((*given, self.calibration, self.offsets, self.signs))
