"""`vla-ros run`."""

import time
from pathlib import Path
from subprocess import Popen
from typing import Annotated

from typer import BadParameter, Option

from vla_ros.cli import options
from vla_ros.cli.output import remark
from vla_ros.launching.description import EXPLAINED_STATUS, PLANNER, Overrides, describe, given
from vla_ros.launching.isolation import announcement, isolate_this_process
from vla_ros.launching.keyboard import TOGGLE_PAUSE, space_bar
from vla_ros.launching.processes import any_finished, running
from vla_ros.launching.replay import PLAYER, describe_replay
from vla_ros.parameter_file import DEFAULT_CONFIG


def run(
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    server_python: options.ServerPython = None,
    instruction: options.Instruction = None,
    controller: options.Controller = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Do everything but command the arm.")
    ] = False,
    bag: Annotated[
        Path | None,
        Option(metavar="PATH", help="Replay this bag through the nodes, away from any robot."),
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Play the bag again and again.")] = False,
    domain_id: options.DomainId = None,
    namespace: options.Namespace = "/",
    use_sim_time: Annotated[
        bool, Option("--use-sim-time", help="Go by /clock, which a simulated cell then publishes.")
    ] = False,
    real_time_factor: Annotated[
        float | None,
        Option(metavar="X", help="With --use-sim-time, the simulated cell's pace. Default: 1."),
    ] = None,
) -> None:
    """Start the nodes on a robot, a simulation or a bag.

    It does what grasp.launch.py does. A real arm moves only after `vla-ros call start`.
    """
    import vla_ros.nodes.common.runtime  # noqa: F401  (without ROS, fail here and not in each node)
    from vla_ros.config import load_platform

    overrides: Overrides = {
        **options.policy_overrides(policy, checkpoint, preset, option, device, server_python),
        "instruction": instruction,
        "dry_run": dry_run or None,
        "simulation.controller": controller,
        "use_sim_time": use_sim_time or None,
        "simulation.real_time_factor": real_time_factor,
    }
    if bag is not None:
        _replay(config, overrides, bag.expanduser(), loop, domain_id, namespace)
        return
    if loop:
        raise BadParameter("there is no bag to play. Give one with --bag.", param_hint="--loop")
    load_platform(config, given(overrides), namespace)
    description = describe(config, overrides, domain_id, namespace=namespace)
    if description.isolated_domain is not None:
        remark(announcement(description.isolated_domain))
    with running(description) as processes:
        _watch(dict(processes))


def _watch(processes: dict[str, "Popen[bytes]"]) -> None:
    """Return once a node ends. What follows the planner's end is for motion_node to say."""
    planner = processes.pop(PLANNER, None) if len(processes) > 1 else None
    while not any_finished(processes):
        time.sleep(0.1)
        if planner and (status := planner.poll()) is not None:
            if status == EXPLAINED_STATUS:  # a bad setting
                processes[PLANNER] = planner
            else:
                remark(f"{PLANNER} ended with status {status}; the rest go on.")
            planner = None


def _replay(
    config: str, overrides: Overrides, bag: Path, loop: bool, domain_id: int | None, namespace: str
) -> None:
    from vla_ros.config import load_config
    from vla_ros.nodes.common.runtime import ros_context
    from vla_ros.nodes.replay.checks import check_replay

    settings = load_config(config, {**given(overrides), "sim": False}, namespace)
    replay = describe_replay(config, overrides, bag, loop, domain_id, namespace=namespace)
    isolate_this_process(replay.domain)
    with ros_context(arguments=[]):  # the bag's name is not for ROS to parse
        check_replay(settings, bag, listen=domain_id is not None)
    remark(announcement(replay.domain, "Replay"))
    with running(replay.nodes) as processes, space_bar() as pressed:
        while not any_finished(processes):
            time.sleep(0.1)
            if pressed():
                processes[PLAYER].send_signal(TOGGLE_PAUSE)
