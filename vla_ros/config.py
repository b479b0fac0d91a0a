"""The robot's file, validated. docs/reference.md describes each key."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError, model_validator

from vla_ros.arm import Arm, Gripper
from vla_ros.contract import ChunkLength, Contract, Ensemble, History, Mode, Skip
from vla_ros.errors import ConfigError, suggest
from vla_ros.parameter_file import DEFAULT_CONFIG, find_config, nest, planner_alone, read_parameters
from vla_ros.planner_settings import SENNA_VIEWS, PlannerSettings
from vla_ros.schema import JointNames, Latency, Number, Positive, Schema, Seconds, Topic, explain

# In a file, these count from its folder.
_FILE_KEYS = (
    "arm.urdf",
    "arm.joint_limits",
    "second_arm.urdf",
    "second_arm.joint_limits",
    "motion.fault_dir",
)
# Elsewhere a key left empty counts as not given. Here that would switch off a guard.
_GUARDS = ("dry_run", "arm", "second_arm", "force", "second_force", "planner")

S = TypeVar("S", bound=Schema)


def to_ns(seconds: float) -> int:
    return round(seconds * 1e9)


class Stream(Schema):
    """A sensor topic, and how to tell the time of its samples."""

    topic: Topic
    stamp: Literal["header", "arrival"] = "header"
    latency_s: Latency = 0.0
    stale_s: Seconds = 0.25


class CameraStream(Stream):
    stale_s: Seconds = 0.5


class JointStream(Stream):
    """Without `joints`, a stream supplies every joint that no other stream lists."""

    joints: JointNames = ()
    slow_lag_s: Seconds | None = None


class ForceStream(Stream):
    max_force_n: Positive
    max_torque_nm: Positive


class Sampling(Schema):
    """The first group repeats the contract: `train` uses it, and deployment checks it."""

    frame_rate_hz: Number | None = Field(default=None, ge=0.1, le=1000)
    history: History | None = None
    history_skip: Skip | None = None
    decision_skip: Skip | None = None
    action_skip: Skip | None = None
    chunk_length: ChunkLength | None = None
    force_window_s: Seconds | None = None

    max_wait_s: Seconds = 0.25
    decision_jitter: Number = Field(default=0.0, ge=0, lt=1)
    jitter_seed: int = 0

    def for_new_contract(self) -> dict[str, Any]:
        """Return the contract's timing fields, with a default for each key that is left out."""
        return {
            "frame_period_ns": to_ns(1 / (self.frame_rate_hz or 15)),
            "history": self.history or 2,
            "history_skip": self.history_skip or 3,
            "decision_skip": self.decision_skip or 2,
            "action_skip": self.action_skip or 2,
        }


class Motion(Schema):
    mode: Mode | None = None
    temporal_ensemble: Ensemble | None = None
    horizon_s: Number = Field(default=0.5, ge=0.3, le=2)
    max_observation_age_s: Seconds = 1.0
    heartbeat_timeout_s: Number = Field(default=0.25, ge=0.1, le=5)
    max_hold_s: Number = Field(default=5.0, gt=0, le=86_400)
    max_episode_s: Number = Field(default=120.0, gt=0, le=86_400)
    fault_dir: str | None = None


class Simulation(Schema):
    """The episodes that sim_node stages. With `episodes: 0` it is only a robot."""

    task: Literal["pick", "place", "press"] = "pick"
    episodes: int | None = Field(default=None, ge=0)
    seed: int = Field(default=0, ge=0)
    color: str = ""
    target: Literal["", "plate", "tray"] = ""
    light: Positive = 1.0
    interpolate_from_desired_state: bool = True


class Platform(Schema):
    """What senses and plans, with or without an arm. A vehicle's file has no more than this."""

    version: Literal[1] = 1
    sim: bool = False
    instruction: str = ""
    image_decoder: Literal["builtin", "cv_bridge"] = "builtin"
    executor: Literal["auto", "default"] = "auto"
    cameras: dict[str, CameraStream] = Field(min_length=1, max_length=32)
    joint_states: dict[str, JointStream] = Field(default_factory=dict)
    force: ForceStream | None = None
    sampling: Sampling = Sampling()
    planner: PlannerSettings | None = None

    def planner_settings(self) -> PlannerSettings:
        if self.planner is None:
            raise ConfigError("The config has no planner section; docs/planner.md describes it.")
        return self.planner

    def only_cameras(self) -> "Platform":
        return Platform(cameras=self.cameras, sampling=self.sampling)

    def check_against(self, contract: Contract) -> None:
        """Raise ConfigError where the config contradicts a checkpoint."""
        if problems := list(self._camera_problems(contract)):
            raise ConfigError("\n".join(problems))

    def _camera_problems(self, contract: Contract) -> Iterator[str]:
        for camera in contract.cameras:
            if camera.name not in self.cameras:
                yield (
                    f"The checkpoint needs a camera named '{camera.name}'; cameras has "
                    f"{', '.join(self.cameras)}."
                )
        if not contract.cameras:
            yield (
                "The checkpoint's contract has no camera, but a robot is sampled at a camera's "
                "frames. Train on recordings that have one."
            )

    @model_validator(mode="after")
    def _topics_apart(self) -> "Platform":
        topics = self._input_topics()
        for topic in topics:
            if topics.count(topic) > 1:
                raise ValueError(f"the topic {topic} is given to two inputs")
        return self

    def _input_topics(self) -> list[str]:
        cameras = [stream.topic for stream in self.cameras.values()]
        return [*cameras, *{stream.topic for stream in self.joint_states.values()}]

    @model_validator(mode="after")
    def _views_exist(self) -> "Platform":
        if self.planner is None:
            return self
        views = self.planner.views
        if not views:
            raise ValueError("planner.views must name its cameras, in order")
        for view in views:
            if view not in self.cameras:
                raise ValueError(f"planner.views has '{view}'. {suggest(view, self.cameras)}")
            if views.count(view) > 1:
                raise ValueError(f"planner.views has '{view}' twice")
        if self.planner.kind == "senna" and len(views) != len(SENNA_VIEWS):
            raise ValueError(f"planner.views needs a camera for each of {', '.join(SENNA_VIEWS)}")
        return self


class Config(Platform):
    """One robot, as the nodes and the offline verbs see it."""

    policy: str = "compact"
    checkpoint: str = ""
    preset: str = ""
    options: dict[str, str | int | float] = Field(default_factory=dict)
    device: str = "auto"
    server_python: str = ""
    dry_run: bool = False
    autostart: bool = True
    joint_states: dict[str, JointStream] = Field(min_length=1, max_length=32)
    arm: Arm
    gripper: Gripper | None = None
    second_arm: Arm | None = None
    second_gripper: Gripper | None = None
    second_force: ForceStream | None = None
    motion: Motion = Motion()
    simulation: Simulation = Simulation()

    @property
    def arms(self) -> tuple[Arm, ...]:
        return tuple(filter(None, (self.arm, self.second_arm)))

    @property
    def grippers(self) -> tuple[Gripper, ...]:
        return tuple(filter(None, (self.gripper, self.second_gripper)))

    @property
    def forces(self) -> tuple[ForceStream, ...]:
        return tuple(filter(None, (self.force, self.second_force)))

    @property
    def command_topics(self) -> list[str]:
        return [part.command_topic for part in self.arms + self.grippers if part.command_topic]

    @property
    def gripper_actions(self) -> list[str]:
        return [gripper.action for gripper in self.grippers if gripper.action]

    @property
    def joints(self) -> tuple[str, ...]:
        """The arm's joints, then its gripper's; then the same for a second arm."""
        return tuple(
            name
            for one in self.each_arm()
            for name in (*one.arm.joints, *(gripper.joint for gripper in one.grippers))
        )

    def mode_for(self, contract: Contract) -> Mode:
        return self.motion.mode or contract.mode

    def each_arm(self) -> list["Config"]:
        """Return a config for each arm, as if it were the only one."""
        if self.second_arm is None:
            return [self]
        first: dict[str, Any] = {"second_arm": None, "second_gripper": None, "second_force": None}
        second = {
            "arm": self.second_arm,
            "gripper": self.second_gripper,
            "force": self.second_force,
        }
        return [self.model_copy(update=first), self.model_copy(update=first | second)]

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        if (self.second_gripper or self.second_force) and not self.second_arm:
            raise ValueError("second_gripper and second_force need a second_arm")
        for joint in self.joints:
            if self.joints.count(joint) > 1:
                raise ValueError(f"the joint '{joint}' is in two of the arm and gripper sections")
        outputs = [*self.command_topics, *self.gripper_actions]
        for output in outputs:
            if outputs.count(output) > 1:
                raise ValueError(f"{output} is given to two controllers")
        if self.sim and self.gripper_actions:
            raise ValueError(
                f"sim is true, but {self.gripper_actions[0]} could only be a real gripper: the "
                "simulated cell serves no action. Use gripper.command_topic"
            )
        if self.planner and not (self.planner.speeds or self.planner.instruction):
            raise ValueError(
                "no word of the planner's would change the motion. Give planner.speeds, or "
                "planner.instruction"
            )
        return self

    def _input_topics(self) -> list[str]:
        return [*super()._input_topics(), *(force.topic for force in self.forces)]

    def bind(self, contract: Contract) -> Contract:
        """Return the contract with this robot's joints where it names none, and check it."""
        if contract.action.space == "undeclared":
            cure = "Give a preset: bridge, libero, aloha, or a contract file."
            if contract.action.joints:  # a dataset's columns
                cure = "Train it again, with the config of the dataset's robot (--config)."
            if self.policy == "lerobot":
                cure = "Give the options that its warning names; docs/lerobot.md describes them."
            if self.policy == "remote":
                cure = "Give `vla-ros serve` a preset, or the options that its warning names."
            raise ConfigError(f"The checkpoint does not say what its actions mean. {cure}")
        if not contract.action.joints:
            second = contract.action.second_arm
            if second and self.second_arm:
                second = second.model_copy(update={"joints": self.second_arm.joints})
            named = {"joints": self.arm.joints, "second_arm": second}
            action = contract.action.model_copy(update=named)
            update = {"action": action, "state_joints": contract.state_joints or self.joints}
            contract = contract.model_copy(update=update)
        self.check_against(contract)
        return contract

    def check_against(self, contract: Contract) -> None:
        """Raise ConfigError, with both values, where this robot contradicts a checkpoint."""
        trained = {
            "frame_rate_hz": 1e9 / contract.frame_period_ns,
            "history": contract.history,
            "history_skip": contract.history_skip,
            "decision_skip": contract.decision_skip,
            "action_skip": contract.action_skip,
            "chunk_length": contract.action.chunk_length,
            "force_window_s": contract.force_window_ns / 1e9,
        }
        problems = [
            f"sampling.{key} is {ours:g}, but the checkpoint's contract has {theirs:g}. "
            "Remove the setting, or use a checkpoint trained with it."
            for key, theirs in trained.items()
            if (ours := getattr(self.sampling, key)) is not None
            and abs(ours - theirs) > 0.002 * theirs
        ]
        problems += self._camera_problems(contract)
        problems += self._arm_problems(contract)
        if self.motion.temporal_ensemble is not None and self.mode_for(contract) == "synchronous":
            problems.append(
                "motion.temporal_ensemble averages chunks that overlap, and in synchronous mode "
                "none do. Set motion.mode to asynchronous."
            )
        if contract.force and not self.force:
            problems.append("The checkpoint reads force, but the config has no force section.")
        if problems:
            raise ConfigError("\n".join(problems))

    def _arm_problems(self, contract: Contract) -> Iterator[str]:
        if contract.action.second_arm and not self.second_arm:
            yield "The checkpoint moves two arms, but the config has no second_arm section."
        elif self.second_arm and not contract.action.second_arm:
            yield (
                "The checkpoint moves one arm, but the config has a second_arm. Use a config with "
                "only the arm that is to move, or a checkpoint for two."
            )
        arms = zip(("", "second_"), contract.action.each_arm(), self.each_arm(), strict=False)
        for prefix, action, one in arms:
            if set(action.joints) != set(one.arm.joints):
                yield (
                    f"{prefix}arm.joints is {', '.join(one.arm.joints)}, but the checkpoint moves "
                    f"{', '.join(action.joints)}."
                )
            if action.gripper and not one.gripper:
                yield f"The checkpoint moves a gripper, but the config has no {prefix}gripper."


def validated(kind: type[S], parameters: Mapping[str, Any], source: str) -> S:
    """Validate parameters given under dotted names; `source` names them in errors."""
    try:
        return kind.model_validate(nest(parameters))
    except ValidationError as error:
        raise ConfigError(f"{source}:\n{explain(error)}") from error


def parse_platform(parameters: Mapping[str, Any], source: str) -> Platform:
    return validated(Platform if planner_alone(parameters) else Config, parameters, source)


def parse_config(parameters: Mapping[str, Any], source: str) -> Config:
    if planner_alone(parameters):
        raise ConfigError(
            f"{source}:\nThis needs an arm. A file with only a planner serves `vla-ros plan`, and "
            "the live planner_node."
        )
    return validated(Config, parameters, source)


def load_config(
    name_or_path: str | Path = DEFAULT_CONFIG, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Read a robot's file, with `overrides` (dotted names) laid over it."""
    return parse_config(*file_parameters(name_or_path, overrides))


def load_platform(name_or_path: str | Path, overrides: Mapping[str, Any] | None = None) -> Platform:
    """As `load_config`, but a file may have a planner in place of an arm."""
    return parse_platform(*file_parameters(name_or_path, overrides))


def file_parameters(
    name_or_path: str | Path, overrides: Mapping[str, Any] | None
) -> tuple[dict[str, Any], str]:
    """Return the parameters, and what to call them in errors."""
    path = find_config(name_or_path)
    parameters = read_parameters(path)
    for key, value in parameters.items():
        if value is None and key.partition(".")[0] in _GUARDS:
            raise ConfigError(f"{path} gives '{key}' no value. Give it one, or remove the line.")
    for key in _FILE_KEYS:
        location = parameters.get(key)
        if location and isinstance(location, str) and "://" not in location and location[0] != "~":
            parameters[key] = str(path.parent / location)
    alone = planner_alone(parameters)  # the only model is then the planner's
    for key, value in (overrides or {}).items():
        parameters[f"planner.{key}" if alone and key in ("checkpoint", "device") else key] = value
    return parameters, f"Bad setting for {path}"
