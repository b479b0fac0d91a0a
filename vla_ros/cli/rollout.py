"""`vla-ros rollout`."""

from enum import Enum
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, describe_tally
from vla_ros.launching.description import STIFF, Overrides, given, with_task_checkpoint
from vla_ros.parameter_file import DEFAULT_CONFIG


class Withheld(str, Enum):
    force = "force"


def rollout(
    task: options.Task = None,
    episodes: options.Episodes = 20,
    seed: options.Seed = 0,
    instruction: options.Instruction = None,
    color: options.Color = None,
    target: options.Target = None,
    light: options.Light = None,
    stiff: options.Stiff = False,
    delay_ms: options.DelayMs = 0,
    without: Annotated[
        Withheld | None, Option(metavar="force", help="Give the policy zeros for this input.")
    ] = None,
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    server_python: options.ServerPython = None,
    as_json: options.Json = False,
) -> None:
    """Run the demo's episodes without ROS, quickly and repeatably."""
    from vla_ros.config import load_config
    from vla_ros.evaluation.simulated.lockstep import run_episode
    from vla_ros.policies.loading import load_for_robot
    from vla_ros.sim.judging import tally
    from vla_ros.sim.tasks import unnamed_targets

    overrides: Overrides = {
        **options.policy_overrides(policy, checkpoint, preset, option, device, server_python),
        "instruction": instruction,
        "simulation.task": task,
        "simulation.seed": seed,
        "simulation.color": color,
        "simulation.target": target,
        "simulation.light": light,
        **(STIFF if stiff else {}),
    }
    settings = load_config(config, given(with_task_checkpoint(config, overrides)))
    model = load_for_robot(settings)
    output = Output(as_json)
    for warning in unnamed_targets(settings):
        output.say(warning)
    outcomes = []
    for number in range(episodes):
        outcomes.append(run_episode(model, settings, number, delay_ms * 1_000_000, bool(without)))
        output.say(f"{number + 1:>4}/{episodes} {outcomes[-1]}")
    figures = tally(outcomes)
    output.say(describe_tally(figures))
    output.figures(figures)
