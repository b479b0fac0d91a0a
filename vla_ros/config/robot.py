"""The whole config: its sections together, and the rules that span them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import Field, PrivateAttr, model_validator

from vla_ros.config.arm import Arm, Gripper
from vla_ros.config.arm_setup import ArmSetup
from vla_ros.config.collisions import Collisions
from vla_ros.config.contradictions import of_arms, of_cameras, of_motion, of_sampling, of_sensors
from vla_ros.config.guards import check_guards
from vla_ros.config.permission import Permission
from vla_ros.config.planner import SENNA_VIEWS, PlannerSettings
from vla_ros.config.sections import Motion, Sampling, Simulation
from vla_ros.config.streams import CameraStream, ForceStream, JointStream, SensorStream
from vla_ros.contract import FORCE, Contract, Mode
from vla_ros.errors import ConfigError, suggest
from vla_ros.names import absolute
from vla_ros.schema import Schema, SensorName

P = TypeVar("P", bound="Platform")


@dataclass(frozen=True)
class Placement:
    """Where a config was loaded.

    Attributes:
        namespace: That of the robot's nodes, such as `/` or `/left`.
        relative_topics: The topics that were given without a leading /, by their dotted keys.
    """

    namespace: str = "/"
    relative_topics: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def relative_inputs(self) -> set[str]:
        """Every input's key is `topic`. Those of the outputs are `command_topic` and the like."""
        return {name for key, name in self.relative_topics.items() if key.endswith(".topic")}


class Platform(Schema):
    """What senses and plans, with or without an arm. A vehicle's file has no more than this."""

    version: Literal[1] = Field(default=1, description="The version of the config's format.")
    sim: bool = Field(default=False, description="Start the simulated cell.")
    use_sim_time: bool = Field(
        default=False, description="Take the time from /clock, as under Gazebo or Isaac Sim."
    )
    instruction: str = Field(
        default="", description="The task, until one comes on vla/instruction."
    )
    image_decoder: Literal["builtin", "cv_bridge"] = Field(
        default="builtin", description="What turns an image message into pixels."
    )
    executor: Literal["auto", "default"] = Field(
        default="auto",
        description="auto is rclpy's EventsExecutor where there is one; default is the "
        "SingleThreadedExecutor.",
    )
    cameras: dict[str, CameraStream] = Field(
        min_length=1, max_length=32, description="The cameras, under the checkpoint's names."
    )
    joint_states: dict[str, JointStream] = Field(
        default_factory=dict, description="The topics that give joint positions."
    )
    force: ForceStream | None = Field(default=None, description="The arm's force sensor.")
    sensors: dict[SensorName, SensorStream] = Field(
        default_factory=dict,
        max_length=30,
        description="Other numbers for the policy, such as joint efforts or a tactile pad.",
    )
    sampling: Sampling = Field(default=Sampling(), description="How the streams are sampled.")
    planner: PlannerSettings | None = Field(
        default=None, description="A vision-language model that sets the speed or the instruction."
    )

    _placement: Placement = PrivateAttr(default=Placement())

    @property
    def placement(self) -> Placement:
        return self._placement

    @property
    def namespace(self) -> str:
        return self._placement.namespace

    def placed(self: P, placement: Placement) -> P:
        """Return a copy with this placement. Its topics must have their full names already."""
        copy = self.model_copy()
        copy._placement = placement
        return copy

    def full_name(self, name: str) -> str:
        """Return the full name of one of the nodes' own topics, such as `names.STATE`."""
        return absolute(name, self.namespace)

    @property
    def all_sensors(self) -> dict[str, ForceStream | SensorStream]:
        """Every stream that a policy can read in windows, by name: force first, then `sensors`."""
        return {**self.force_sensors, **self.sensors}

    @property
    def force_sensors(self) -> dict[str, ForceStream]:
        """The force sensors, each under the name of its section."""
        return {FORCE: self.force} if self.force else {}

    def planner_settings(self) -> PlannerSettings:
        if self.planner is None:
            raise ConfigError("The config has no planner section; docs/planner.md describes it.")
        return self.planner

    def streams_of(self, joint: str) -> list[JointStream]:
        """Return the entries of `joint_states` that may supply a joint."""
        streams = self.joint_states.values()
        return [s for s in streams if joint in s.joints] or [s for s in streams if not s.joints]

    def only_cameras(self) -> "Platform":
        return Platform(cameras=self.cameras, sampling=self.sampling)

    @model_validator(mode="after")
    def _topics_apart(self) -> "Platform":
        topics = [
            *(stream.topic for stream in self.cameras.values()),
            *{stream.topic for stream in self.joint_states.values()},
            *(stream.topic for stream in self.force_sensors.values()),
        ]
        for topic in topics:
            if topics.count(topic) > 1:
                raise ValueError(f"the topic {topic} is given to two inputs")
        for name, sensor in self.sensors.items():
            if name in (FORCE, "second_force"):
                raise ValueError(f"sensors.{name} has the name of an arm's force sensor. Rename it")
            if any(sensor.topic == camera.topic for camera in self.cameras.values()):
                raise ValueError(f"the topic {sensor.topic} is given to a camera and to a sensor")
        return self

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

    policy: str = Field(default="compact", description="The kind of policy.")
    checkpoint: str = Field(
        default="",
        description="A folder, a name on the Hugging Face hub, a shipped checkpoint, or a "
        "server's address.",
    )
    preset: str = Field(
        default="",
        description="For a checkpoint with no contract: a preset's name, or a contract file.",
    )
    options: dict[str, str | int | float] = Field(
        default_factory=dict, description="The back end's own settings."
    )
    device: str = Field(default="auto", description="Where the model runs: auto, cpu or cuda[:N].")
    server_python: str = Field(
        default="", description="Another Python interpreter, in which the policy runs."
    )
    dry_run: bool = Field(
        default=True,
        description="Do everything but connect to a controller or gripper. A real robot moves "
        "only if this is given as false, and each arm has a fence or 'workspace: none'. In a "
        "simulation the default is false.",
    )
    autostart: bool = Field(
        default=True,
        description="policy_node configures and activates itself. This never starts the arm.",
    )
    joint_states: dict[str, JointStream] = Field(
        min_length=1, max_length=32, description="The topics that give joint positions."
    )
    arm: Arm = Field(description="The arm's joints, controller and limits.")
    gripper: Gripper | None = Field(default=None, description="The arm's gripper.")
    second_arm: Arm | None = Field(default=None, description="Another arm, with the keys of arm.")
    second_gripper: Gripper | None = Field(default=None, description="The second arm's gripper.")
    second_force: ForceStream | None = Field(
        default=None, description="The second arm's force sensor."
    )
    collisions: Collisions = Field(
        default=Collisions(), description="Obstacles, margins, and shapes that the URDF lacks."
    )
    motion: Motion = Field(default=Motion(), description="How chunks are played, and time limits.")
    simulation: Simulation = Field(
        default=Simulation(), description="The episodes that the simulated cell stages."
    )

    _permission: Permission = PrivateAttr(default=Permission())

    def model_post_init(self, _: Any, /) -> None:
        """Settle `dry_run` here, so that no reader of it can overlook a missing fence."""
        given = self.dry_run if "dry_run" in self.model_fields_set else None
        self._permission = Permission(given)
        self.__dict__["dry_run"] = bool(given or self.what_to_add)  # the model is frozen

    @property
    def gives_dry_run(self) -> bool:
        return self._permission.dry_run is not None

    @property
    def what_to_add(self) -> str:
        """A sentence on what the config lacks for a real robot to move, or nothing."""
        missing = [] if self.sim else self._permission.lines_missing(self.robot)
        return f"To let it move, edit the config: {'; '.join(missing)}." if missing else ""

    @property
    def dry_run_notice(self) -> str:
        """What to tell the operator in a dry run."""
        if self.what_to_add:
            return f"This is a dry run, so the arm is not commanded. {self.what_to_add}"
        return "dry_run is true, so the arm is not commanded"

    def for_lock_step(self) -> "Config":
        """Return a copy for a simulation inside this process, which needs no permission."""
        return self.model_copy(update={"dry_run": bool(self._permission.dry_run)})

    @property
    def robot(self) -> tuple[ArmSetup, ...]:
        """The arms in order, each with its gripper and force sensor."""
        first = ArmSetup(self.arm, self.gripper, self.force)
        if self.second_arm is None:
            return (first,)
        return first, ArmSetup(self.second_arm, self.second_gripper, self.second_force, "second_")

    @property
    def arms(self) -> tuple[Arm, ...]:
        return tuple(setup.arm for setup in self.robot)

    @property
    def grippers(self) -> tuple[Gripper, ...]:
        return tuple(setup.gripper for setup in self.robot if setup.gripper)

    @property
    def forces(self) -> tuple[ForceStream, ...]:
        return tuple(self.force_sensors.values())

    @property
    def force_sensors(self) -> dict[str, ForceStream]:
        return {setup.force_name: setup.force for setup in self.robot if setup.force}

    @property
    def command_topics(self) -> list[str]:
        """Each controller's topic, once: the arms', and then those of grippers with their own."""
        apart = [each.gripper for each in self.robot if each.gripper and not each.shares_controller]
        own = [gripper.command_topic for gripper in apart if gripper.command_topic]
        return [arm.command_topic for arm in self.arms] + own

    @property
    def continuous_joints(self) -> tuple[str, ...]:
        return tuple(name for arm in self.arms for name in arm.continuous_joints)

    @property
    def under_other_simulator(self) -> bool:
        """Whether the time comes from a simulator that is not our own cell."""
        return self.use_sim_time and not self.sim

    @property
    def gripper_actions(self) -> list[str]:
        return [gripper.action for gripper in self.grippers if gripper.action]

    @property
    def joints(self) -> tuple[str, ...]:
        """Each arm's joints and then its gripper's, arm after arm."""
        return tuple(name for setup in self.robot for name in setup.joints)

    def mode_for(self, contract: Contract) -> Mode:
        return self.motion.mode or contract.mode

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        if (self.second_gripper or self.second_force) and not self.second_arm:
            raise ValueError("second_gripper and second_force need a second_arm")
        if self.collisions.second_base_m and not self.second_arm:
            raise ValueError("collisions.second_base_m needs a second_arm")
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

    @model_validator(mode="after")
    def _commands_fit(self) -> "Config":
        reported = {stream.topic for stream in self.joint_states.values()}
        for setup in self.robot:
            arm, gripper, prefix = setup.arm, setup.gripper, setup.key_prefix
            for part in (arm, gripper):
                if part and part.controller == "joint_state" and part.command_topic in reported:
                    raise ValueError(
                        f"{part.command_topic} is given for commands and for joint states, so a "
                        "command would pass for a measurement. Give each its own topic"
                    )
            if self.sim and (setup.shares_controller or arm.controller == "joint_state"):
                raise ValueError(
                    "sim is true, but the simulated cell takes no JointState commands, and its "
                    "gripper has a controller of its own"
                )
            if gripper is None or gripper.command_index is None:
                continue
            if not setup.shares_controller:
                raise ValueError(
                    f"{prefix}gripper.command_index is for a gripper in the arm's controller. "
                    f"Remove it, or set {prefix}gripper.command_topic to {arm.command_topic}"
                )
            if gripper.command_index > len(arm.joints):
                raise ValueError(
                    f"{prefix}gripper.command_index is {gripper.command_index}, but the "
                    f"controller's joints count from 0 to {len(arm.joints)}"
                )
        return self

    @model_validator(mode="after")
    def _within_the_robot(self) -> "Config":
        check_guards(self)
        for setup in self.robot:
            if gripper := setup.gripper:
                try:
                    files = setup.arm.files_with(gripper.joint)
                    gripper.check_against(files)
                    gripper.check_effort_is_plausible(files)
                except ConfigError as error:
                    raise ValueError(f"{setup.key_prefix}gripper: {error}") from error
        return self

    def bind(self, contract: Contract) -> Contract:
        """Fit a checkpoint's contract to this robot.

        Returns:
            The contract, with this robot's joints where it names none.

        Raises:
            ConfigError: The contract does not say what its actions mean, or contradicts the config.
        """
        if contract.action.space == "undeclared":
            cure = "Give a preset: bridge, libero, aloha, or a contract file."
            if contract.action.joints:  # a dataset's columns
                cure = "Train it again, with the config of the dataset's robot (--config)."
            if self.policy == "lerobot":
                cure = "Give the options that its warning names (docs/reference/back-ends.md)."
            if self.policy == "remote":
                cure = "Give `vla-ros serve` a preset, or the options that its warning names."
            raise ConfigError(f"The checkpoint does not say what its actions mean. {cure}")
        moved = contract.action.arms
        if not contract.action.joints and len(moved) == len(self.robot):
            pairs = zip(self.arms, moved, strict=True)
            action = contract.action.with_arms((arm.joints, own.gripper) for arm, own in pairs)
            update = {"action": action, "state_joints": contract.state_joints or self.joints}
            contract = contract.model_copy(update=update)
        self.check_against(contract)
        return contract

    def check_against(self, contract: Contract) -> None:
        """Raise ConfigError, with both values, where this robot contradicts a checkpoint."""
        problems = [
            *of_sampling(self.sampling, contract),
            *of_cameras(self.cameras, contract),
            *of_arms(self.robot, contract),
            *of_motion(self.motion, contract),
            *of_sensors(self.all_sensors, contract),
        ]
        if problems:
            raise ConfigError("\n".join(problems))
