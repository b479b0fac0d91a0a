"""The pick task: how it is asked for, and how an attempt is judged."""

from typing import Literal

import numpy as np

from vla_ros.config import Config
from vla_ros.schema import Schema
from vla_ros.sim.robot import Robot
from vla_ros.sim.scene import BLOCK_HALF_SIDE_M, Scene

DEFAULT_INSTRUCTION = "pick up the {color} block"
UNNAMED_TARGET = (
    "The instruction has no {color}, and nothing here reads it for one, so each episode is judged "
    "against a random target. Give the colour as well (--color, or color:=) to put it in the scene."
)
SETTLE_NS = 500_000_000
TIMEOUT_NS = 10_000_000_000

_LIFTED_M = 0.08
_DISTURBED_M = 0.03
_HELD_NS = 300_000_000

_OPENINGS = ("", "", "", "please ", "robot, ", "now ", "can you ", "I want you to ", "go and ")
_VERBS = ("pick up", "pick", "grab", "grasp", "lift", "lift up", "take", "get", "hold", "raise")
_THINGS = (
    "the {color} block",
    "the {color} cube",
    "the {color} box",
    "the {color} one",
    "the {color} object",
    "a {color} block",
    "the small {color} cube",
    "the block that is {color}",
    "{color} block",
    "{color}",
)
_ENDINGS = ("", "", "", ".", " please", " from the table", " for me", " and hold it", " carefully")


def demonstration_phrasing(rng: np.random.Generator) -> str:
    """Return one of the few thousand wordings that demonstrations use."""
    opening, verb, thing, ending = map(rng.choice, (_OPENINGS, _VERBS, _THINGS, _ENDINGS))
    return f"{opening}{verb} {thing}{ending}"


def instruction_for(scene: Scene, phrasing: str) -> str:
    return (phrasing or DEFAULT_INSTRUCTION).replace("{color}", scene.colors[0])


def target_is_unnamed(config: Config) -> bool:
    return (
        "{color}" not in (config.instruction or DEFAULT_INSTRUCTION) and not config.simulation.color
    )


Result = Literal["success", "wrong_object", "timeout", "fault"]


class Outcome(Schema):
    """How one episode went. Accelerations are those of the controller's reference, in rad/s²."""

    instruction: str
    result: Result
    detail: str
    duration_s: float
    rejected: int
    peak_acceleration: float
    peak_seam_acceleration: float

    def __str__(self) -> str:
        return f'"{self.instruction}": {self.result}, {self.detail} ({self.duration_s:.1f} s)'


class Judge:
    """Watches an attempt. It succeeds once the target has been held 8 cm up for 0.3 s.

    Raising another block by 3 cm ends it as `wrong_object`.
    """

    def __init__(self, robot: Robot, instruction: str) -> None:
        self._robot = robot
        self._instruction = instruction
        self._start_ns = self._last_low_ns = robot.now_ns

    def verdict(self, fault: str = "") -> Outcome | None:
        """Return the outcome, or None while the attempt goes on."""
        robot = self._robot
        colors = robot.cell.scene.colors
        heights = robot.cell.blocks_m[:, 2] - BLOCK_HALF_SIDE_M
        if heights[0] < _LIFTED_M:
            self._last_low_ns = robot.now_ns
        other = 1 + int(heights[1:].argmax())
        result: Result
        if heights[other] > _DISTURBED_M:
            result, detail = "wrong_object", f"lifted {colors[other]} and not {colors[0]}"
        elif fault:
            result, detail = "fault", fault
        elif robot.now_ns - self._last_low_ns >= _HELD_NS:
            result, detail = "success", f"lifted the {colors[0]} block"
        elif robot.now_ns - self._start_ns >= TIMEOUT_NS:
            result, detail = "timeout", f"did not lift the {colors[0]} block"
        else:
            return None
        return Outcome(
            instruction=self._instruction,
            result=result,
            detail=detail,
            duration_s=(robot.now_ns - self._start_ns) / 1e9,
            rejected=len(robot.controller.rejections),
            peak_acceleration=robot.controller.peak_acceleration,
            peak_seam_acceleration=robot.controller.peak_seam_acceleration,
        )


def tally(outcomes: list[Outcome]) -> dict[str, float]:
    """Return the figures that `demo` and `rollout` report."""
    results = [outcome.result for outcome in outcomes]
    return {
        "episodes": len(results),
        "successes": results.count("success"),
        "wrong_object": results.count("wrong_object"),
        "faults": results.count("fault"),
        "rejected_trajectories": sum(outcome.rejected for outcome in outcomes),
        "peak_acceleration": max((o.peak_acceleration for o in outcomes), default=0.0),
        "peak_seam_acceleration": max((o.peak_seam_acceleration for o in outcomes), default=0.0),
    }


class EpisodeReport(Schema):
    """What sim_node tells the demo. `poses` is MuJoCo's qpos, once a frame from `start_ns`."""

    number: int
    outcome: Outcome
    start_ns: int
    poses: list[list[float]]
