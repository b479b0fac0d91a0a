"""How an attempt at a task is judged and reported."""

from abc import ABC, abstractmethod
from typing import Literal

from vla_ros.schema import Schema
from vla_ros.sim.robot import Robot
from vla_ros.sim.scene import BLOCK_HALF_SIDE_M

# How long a new scene is left to come to rest before an attempt starts.
SETTLE_NS = 500_000_000
# Another block that rises this far has been lifted, and not just nudged.
_WRONGLY_LIFTED_M = 0.03

Result = Literal["success", "wrong_object", "wrong_target", "overtravel", "timeout", "fault"]


class Outcome(Schema):
    """How one episode went. The peaks are those of the controller's output, in rad/s and rad/s².

    Only ros2_control's controller has `stamped_` peaks, which include its clock's jitter. Only
    `wipe` has `peak_force_n`, the most that truly acted on the tool.
    """

    instruction: str
    result: Result
    detail: str
    duration_s: float
    rejected: int
    peak_acceleration: float
    peak_seam_acceleration: float
    peak_velocity: float = 0.0
    stamped_peak_velocity: float | None = None
    stamped_peak_acceleration: float | None = None
    peak_force_n: float | None = None

    def __str__(self) -> str:
        return f'"{self.instruction}": {self.result}, {self.detail} ({self.duration_s:.1f} s)'


class Judge(ABC):
    """Watches an attempt, which starts on construction. Ask for the verdict once a frame."""

    timeout_ns: int

    def __init__(self, robot: Robot, instruction: str) -> None:
        self._robot, self._cell = robot, robot.cell
        self._instruction = instruction
        self._start_ns = self._last_false_ns = robot.now_ns

    @abstractmethod
    def _result_so_far(self) -> tuple[Result, str]:
        """Return the result so far and a sentence about it. An undecided one is `timeout`."""

    def verdict(self, fault: str = "") -> Outcome | None:
        """Return the outcome, or None while the attempt goes on."""
        robot = self._robot
        result, detail = self._result_so_far()
        if fault and result in ("success", "timeout"):
            result, detail = "fault", fault
        if result == "timeout" and robot.now_ns - self._start_ns < self.timeout_ns:
            return None
        return Outcome(
            instruction=self._instruction,
            result=result,
            detail=detail,
            duration_s=(robot.now_ns - self._start_ns) / 1e9,
            rejected=len(robot.controller.rejections),
            **robot.meter.figures(),
        )

    def _has_lasted(self, true_now: bool, duration_ns: int) -> bool:
        """Return whether a condition has been true at every call for `duration_ns`."""
        if not true_now:
            self._last_false_ns = self._robot.now_ns
        return self._robot.now_ns - self._last_false_ns >= duration_ns

    def _wrong_block(self) -> str:
        """Say which block other than the target has been raised, if one has."""
        colors, heights = self._cell.scene.colors, self._cell.blocks_m[:, 2].tolist()
        for color, height in zip(colors[1:], heights[1:], strict=True):
            if height - BLOCK_HALF_SIDE_M > _WRONGLY_LIFTED_M:
                return f"lifted {color} and not {colors[0]}"
        return ""


def tally(outcomes: list[Outcome]) -> dict[str, float]:
    """Return the figures that `demo` and `rollout` report."""
    results = [outcome.result for outcome in outcomes]
    forces_n = [o.peak_force_n for o in outcomes if o.peak_force_n is not None]
    return {
        "episodes": len(results),
        "successes": results.count("success"),
        "wrong_object": results.count("wrong_object"),
        "wrong_target": results.count("wrong_target"),
        "overtravel": results.count("overtravel"),
        "faults": results.count("fault"),
        "rejected_trajectories": sum(outcome.rejected for outcome in outcomes),
        "peak_velocity": max((o.peak_velocity for o in outcomes), default=0.0),
        "peak_acceleration": max((o.peak_acceleration for o in outcomes), default=0.0),
        "peak_seam_acceleration": max((o.peak_seam_acceleration for o in outcomes), default=0.0),
        **({"peak_force_n": max(forces_n)} if forces_n else {}),
    }


class EpisodeReport(Schema):
    """What sim_node tells the demo. `poses` is MuJoCo's qpos, once a frame from `start_ns`."""

    number: int
    outcome: Outcome
    start_ns: int
    poses: list[list[float]]
