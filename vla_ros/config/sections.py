"""The config's plain sections: sampling, motion and simulation."""

from typing import Any, Literal

from pydantic import Field

from vla_ros.contract import ChunkLength, Ensemble, History, Mode, Skip
from vla_ros.schema import Number, Positive, Schema, Seconds


def to_ns(seconds: float) -> int:
    return round(seconds * 1e9)


class Sampling(Schema):
    """When the streams are sampled.

    The keys up to `force_window_s` are also in a checkpoint's contract. Training takes them from
    here, and deployment refuses one that contradicts the checkpoint.
    """

    frame_rate_hz: Number | None = Field(
        default=None,
        ge=0.1,
        le=1000,
        description="The cameras' frame rate. Default: the checkpoint's, or 15 for a new one.",
    )
    history: History | None = Field(
        default=None,
        description="How many frames an observation holds. Default: the checkpoint's, or 2.",
    )
    history_skip: Skip | None = Field(
        default=None,
        description="Frames between those of an observation. Default: the checkpoint's, or 3.",
    )
    decision_skip: Skip | None = Field(
        default=None, description="Frames between two decisions. Default: the checkpoint's, or 2."
    )
    action_skip: Skip | None = Field(
        default=None,
        description="Frames between the steps of a chunk. Default: the checkpoint's, or 2.",
    )
    chunk_length: ChunkLength | None = Field(
        default=None, description="Steps in a chunk. Default: the checkpoint's, or 8."
    )
    force_window_s: Seconds | None = Field(
        default=None,
        description="How long a force window is. Default: the checkpoint's, or from the skips.",
    )

    max_wait_s: Seconds = Field(
        default=0.25, description="How long a frame of the lead camera waits for the other streams."
    )
    decision_jitter: Number = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="Delays each decision by up to this share of its period.",
    )
    jitter_seed: int = Field(default=0, description="The seed of decision_jitter.")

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
    """How motion_node follows the policy, and when it stops following."""

    mode: Mode | None = Field(
        default=None,
        description="synchronous finishes each chunk before the model looks again. Default: the "
        "checkpoint's.",
    )
    temporal_ensemble: Ensemble | None = Field(
        default=None,
        description="With c, overlapping chunks are averaged, the i-th oldest weighted by "
        "exp(-c i). Default: the checkpoint's.",
    )
    horizon_s: Number = Field(
        default=0.5,
        ge=0.3,
        le=2,
        description="Each trajectory ends at rest this long after it is sent.",
    )
    max_observation_age_s: Seconds = Field(
        default=1.0, description="An older chunk, or a longer inference, holds the arm."
    )
    heartbeat_timeout_s: Number = Field(
        default=0.25,
        ge=0.1,
        le=5,
        description="Silence from policy_node for this long holds the arm.",
    )
    max_hold_s: Number = Field(
        default=5.0, gt=0, le=86_400, description="A longer hold becomes a fault."
    )
    max_episode_s: Number = Field(
        default=120.0,
        gt=0,
        le=86_400,
        description="This long after a start, the episode ends in a fault.",
    )
    fault_dir: str | None = Field(
        default=None,
        description="Where fault bags go; empty turns them off. Default: "
        "$ROS_HOME/vla_ros/faults on a real robot.",
    )


class Simulation(Schema):
    """The episodes that sim_node stages. With `episodes: 0` it is only a robot."""

    task: Literal["pick", "place", "press", "wipe"] = Field(
        default="pick", description="The task that is staged and judged."
    )
    episodes: int | None = Field(
        default=None,
        ge=0,
        description="How many episodes to stage. With 0 the cell is only a robot. Default: no end.",
    )
    seed: int = Field(default=0, ge=0, description="Chooses the random layouts.")
    color: str = Field(default="", description="The target block's colour. Empty is a random one.")
    target: Literal["", "plate", "tray"] = Field(
        default="", description="Where the place task puts the block. Empty is a random one."
    )
    light: Positive = Field(default=1.0, description="The lamp's brightness; 1 is normal.")
    controller: Literal["imitation", "ros2_control"] = Field(
        default="imitation",
        description="Our imitation of joint_trajectory_controller, or ros2_control's own.",
    )
    interpolate_from_desired_state: bool = Field(
        default=True, description="The controller's setting of that name."
    )
    real_time_factor: Number = Field(
        default=1.0,
        ge=0.05,
        le=10,
        description="Simulated seconds in a real second. Any but 1 needs use_sim_time.",
    )
