"""The config's plain sections: sampling, motion and simulation."""

from typing import Any, Literal

from pydantic import Field

from vla_ros.contract import ChunkLength, Ensemble, History, Mode, Skip
from vla_ros.schema import Number, Positive, Schema, Seconds


def to_ns(seconds: float) -> int:
    return round(seconds * 1e9)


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
