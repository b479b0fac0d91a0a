"""The config's plain sections: the input streams, sampling, motion and simulation."""

from typing import Any, Literal

from pydantic import Field

from vla_ros.contract import ChunkLength, Ensemble, History, Mode, Skip
from vla_ros.schema import JointNames, Latency, Number, Positive, Schema, Seconds, Topic

# Franka's estimate is what the robot applies to its surroundings, and is zero near a singularity.
_FRANKA_WRENCHES = ("external_wrench_in_stiffness_frame", "external_wrench_in_base_frame")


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
    """Without `acts_on` or `zero_is_invalid`, the topic's name says which driver it is."""

    max_force_n: Positive
    max_torque_nm: Positive
    acts_on: Literal["robot", "environment"] | None = None
    zero_is_invalid: bool | None = None

    @property
    def acts_on_robot(self) -> bool:
        """Whether the wrench is what the surroundings apply to the robot, and not the reverse."""
        return self.acts_on == "robot" if self.acts_on else not self._is_frankas

    @property
    def refuses_zero(self) -> bool:
        """Whether six exact zeros mean that the driver has no reading."""
        return self._is_frankas if self.zero_is_invalid is None else self.zero_is_invalid

    @property
    def _is_frankas(self) -> bool:
        return self.topic.rpartition("/")[2] in _FRANKA_WRENCHES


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
    controller: Literal["imitation", "ros2_control"] = "imitation"
    interpolate_from_desired_state: bool = True
