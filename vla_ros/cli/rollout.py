"""`vla-ros rollout`."""

from enum import Enum
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, describe_tally
from vla_ros.launching.description import Overrides, given
from vla_ros.parameter_file import DEFAULT_CONFIG


class Withheld(str, Enum):
    force = "force"


def rollout(
    task: options.Task = None,
    episodes: options.Episodes = 20,
    seed: options.Seed = 0,
    instruction: options.Instruction = None,
    color: options.Color = None,
    light: options.Light = None,
    delay_ms: options.DelayMs = 0,
    without: Annotated[Withheld | None, Option(help="Give the policy zeros for this.")] = None,
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Run the demo's episodes in lock step: without ROS, faster than real time, repeatably."""
    from vla_ros.config import load_config
    from vla_ros.evaluation.lockstep import run_episode
    from vla_ros.policies.loading import load_for_robot
    from vla_ros.sim import pick

    overrides: Overrides = {
        **options.policy_overrides(policy, checkpoint, preset, option, device),
        "instruction": instruction,
        "simulation.task": task,
        "simulation.seed": seed,
        "simulation.color": color,
        "simulation.light": light,
    }
    settings = load_config(config, given(overrides))
    model = load_for_robot(settings)
    output = Output(as_json)
    if pick.target_is_unnamed(settings):
        output.say(pick.UNNAMED_TARGET)
    outcomes = []
    for number in range(episodes):
        outcomes.append(run_episode(model, settings, number, delay_ms * 1_000_000, bool(without)))
        output.say(f"{number + 1:>4}/{episodes} {outcomes[-1]}")
    tally = pick.tally(outcomes)
    output.say(describe_tally(tally))
    output.figures(tally)
