"""What a policy expects and emits. A checkpoint carries it, and deployment samples by it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from vla_ros.errors import CheckpointError
from vla_ros.schema import JointNames, Number, Schema, explaining

CONTRACT_FILE = "contract.json"
SHIPPED_CHECKPOINTS = Path(__file__).with_name("checkpoints")
MAX_IMAGE_SIDE = 8192
MAX_CHUNK_LENGTH = 1000
MAX_HISTORY_NS = 30_000_000_000
FORCE_AXES = ("fx", "fy", "fz", "tx", "ty", "tz")

ForceFeature = Literal["mean", "deviation", "minimum", "maximum", "last"]
Mode = Literal["asynchronous", "synchronous"]
Skip = Annotated[int, Field(ge=1, le=1000)]
History = Annotated[int, Field(ge=1, le=64)]
ChunkLength = Annotated[int, Field(ge=1, le=MAX_CHUNK_LENGTH)]
Ensemble = Annotated[Number, Field(ge=-10, le=10)]


class Camera(Schema):
    """One view. Frames reach the policy as RGB, stretched to this size if one is given."""

    name: str
    width: int | None = Field(default=None, ge=1, le=MAX_IMAGE_SIDE)
    height: int | None = Field(default=None, ge=1, le=MAX_IMAGE_SIDE)
    resize: Literal["area", "bicubic"] = "area"


class Force(Schema):
    """The window of wrench samples behind each history slot, and how it is summarised.

    With `acts_on`, the policy gets the wrench on the robot, whichever sign the driver publishes.
    Without it, the policy gets the driver's own sign.
    """

    acts_on: Literal["robot"] | None = None
    window_ns: int | None = Field(default=None, gt=0, le=MAX_HISTORY_NS)
    lookahead_ns: int = Field(default=0, ge=0, le=1_000_000_000)
    features: tuple[ForceFeature, ...] = Field(
        default=("mean", "deviation", "minimum", "maximum", "last"), min_length=1
    )


class Gripper(Schema):
    """The values by which a model means open and closed."""

    open: float
    closed: float

    @model_validator(mode="after")
    def _ends_differ(self) -> "Gripper":
        if self.open == self.closed:
            raise ValueError(f"open and closed are both {self.open}; they must differ")
        return self


class SecondArm(Schema):
    """What a second arm does not share with the first."""

    joints: JointNames = ()
    gripper: Gripper | None = None


class Action(Schema):
    """A chunk has `chunk_length` rows: the arm's values, its gripper's, then a second arm's.

    An arm has a value for each joint, or in a Cartesian space three for translation and three
    for rotation. docs/reference/formats.md defines each field.
    """

    space: Literal[
        "joint_absolute",
        "joint_delta",
        "joint_velocity",
        "cartesian_absolute",
        "cartesian_delta",
        "undeclared",
    ]
    delta_from: Literal["observation", "previous_target", "measured"] = "observation"
    frame: Literal["base", "tool"] = "base"
    rotation: Literal["euler", "rotation_vector"] = "rotation_vector"
    units: Literal["si"] = "si"
    scale: float = Field(default=1.0, gt=0)
    rotation_scale: float = Field(default=1.0, gt=0)
    joints: JointNames = ()
    gripper: Gripper | None = None
    second_arm: SecondArm | None = None
    binary_gripper: bool = False
    chunk_length: ChunkLength

    @model_validator(mode="after")
    def _arms_apart(self) -> "Action":
        if self.second_arm is not None:
            if bool(self.joints) != bool(self.second_arm.joints):
                raise ValueError("name the joints of both arms, or of neither")
            for name in (name for name in self.joints if name in self.second_arm.joints):
                raise ValueError(f"'{name}' is a joint of both arms")
        return self

    def each_arm(self) -> list["Action"]:
        """Return an action for each arm, as if it were the only one."""
        if self.second_arm is None:
            return [self]
        first = self.model_copy(update={"second_arm": None})
        return [first, first.model_copy(update=dict(self.second_arm))]

    @property
    def cartesian(self) -> bool:
        return self.space.startswith("cartesian")

    @property
    def dimensions(self) -> int:
        arms = self.each_arm()
        return sum((6 if self.cartesian else len(a.joints)) + (a.gripper is not None) for a in arms)


class Statistics(Schema):
    """The model sees (value - mean) / scale."""

    mean: tuple[float, ...]
    scale: tuple[Annotated[float, Field(gt=0)], ...]


class Encoder(Schema):
    """A pretrained model on the Hugging Face hub, at one commit."""

    name: str
    revision: str


class Contract(Schema):
    """How the world is sampled for a policy, and what its output means.

    The first camera leads: its frames set the times at which everything else is read. A contract
    with none describes a table of states, and cannot be deployed.
    Skips count frame periods. A contract that names no joints suits any arm, and
    `Config.bind` fills in the robot's. With `state_gripper`, the model is given each gripper's
    position on that scale, and not in the driver's units. With `temporal_ensemble`, each target is
    the mean of the chunks that cover its time, the i-th oldest weighted by exp(-coefficient * i).
    """

    version: Literal[1] = 1
    cameras: tuple[Camera, ...] = Field(max_length=32)
    state_joints: JointNames = ()
    state: Literal["joints", "tool_pose"] = "joints"
    state_gripper: Gripper | None = None
    frame_period_ns: int = Field(ge=1_000_000, le=10_000_000_000)
    history: History = 1
    history_skip: Skip = 1
    decision_skip: Skip = 1
    action_skip: Skip = 1
    frame_tolerance: float = Field(default=0.75, gt=0, le=10)
    force: Force | None = None
    action: Action
    mode: Mode = "asynchronous"
    temporal_ensemble: Ensemble | None = None
    statistics: dict[str, Statistics] = Field(default_factory=dict)
    encoders: dict[str, Encoder] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> "Contract":
        if len({camera.name for camera in self.cameras}) < len(self.cameras):
            raise ValueError("two cameras have the same name")
        if self.history_span_ns > MAX_HISTORY_NS:
            raise ValueError(
                f"the history reaches {self.history_span_ns / 1e9:g} s back; "
                f"the limit is {MAX_HISTORY_NS / 1e9:g} s"
            )
        if self.state_gripper and self.state != "joints":
            raise ValueError(f"state_gripper is for a state of joints, but it is {self.state}")
        moved = [name for arm in self.action.each_arm() for name in arm.joints]
        unread = [name for name in moved if name not in self.state_joints]
        if self.action.space not in ("joint_absolute", "undeclared") and unread:
            raise ValueError(f"actions start from the state, but state_joints lacks {unread[0]}")
        return self

    @property
    def history_span_ns(self) -> int:
        return (self.history - 1) * self.history_skip * self.frame_period_ns

    @property
    def decision_period_ns(self) -> int:
        return self.decision_skip * self.frame_period_ns

    @property
    def step_period_ns(self) -> int:
        return self.action_skip * self.frame_period_ns

    @property
    def frame_tolerance_ns(self) -> int:
        return round(self.frame_tolerance * self.frame_period_ns)

    @property
    def force_window_ns(self) -> int:
        """By default two frames longer than the larger skip, so that windows overlap."""
        if self.force is not None and self.force.window_ns is not None:
            return self.force.window_ns
        return (max(self.history_skip, self.decision_skip) + 2) * self.frame_period_ns

    def save(self, folder: Path | str) -> None:
        """Write contract.json into `folder`."""
        text = self.model_dump_json(indent=1) + "\n"
        (Path(folder) / CONTRACT_FILE).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> "Contract":
        """Read contract.json from `folder`, or the file of that path."""
        path = Path(folder) if Path(folder).is_file() else Path(folder) / CONTRACT_FILE
        try:
            with explaining(f"Cannot use the contract {path}", CheckpointError):
                return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise CheckpointError(f"Cannot read the contract {path}: {error}") from error
