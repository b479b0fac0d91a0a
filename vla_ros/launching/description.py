"""The one description of the processes, for the launch file and the command line alike."""

import json
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vla_ros.launching.isolation import checked_domain, claim_domain, isolated
from vla_ros.launching.ros2_control import MANAGER, simulated_manager_command
from vla_ros.parameter_file import find_config, has_section, planner_alone, read_parameters

Overrides = Mapping[str, str | bool | int | float | None]
TASK_NAMES = ("pick", "place", "press")
PLANNER = "planner_node"


@dataclass(frozen=True)
class Description:
    """A command for each node. `isolated_domain` is None on a real robot."""

    commands: dict[str, list[str]]
    environment: dict[str, str]
    isolated_domain: int | None


def given(overrides: Overrides) -> dict[str, str | bool | int | float]:
    """Return the overrides that are neither None nor empty."""
    return {key: value for key, value in overrides.items() if value is not None and value != ""}


def with_task_checkpoint(config: str | Path, overrides: Overrides) -> Overrides:
    """A task that is asked for brings its own checkpoint, if the config has only a shipped one."""
    task = overrides.get("simulation.task")
    if task not in TASK_NAMES or overrides.get("checkpoint"):
        return overrides
    shipped = read_parameters(find_config(config)).get("checkpoint") in TASK_NAMES
    return {**overrides, "checkpoint": task} if shipped else overrides


def describe(
    config: str,
    overrides: Overrides,
    domain_id: int | str | None = None,
    python: str = sys.executable,
    log_level: str = "info",
) -> Description:
    """Describe the nodes for a config. Each node validates it, with `overrides` laid over it."""
    path = find_config(config)
    parameters = {"sim": False, **read_parameters(path), **given(overrides)}
    sim = _is_true(parameters["sim"])
    environment = node_environment()
    nodes: dict[str, list[str]] = {name: [] for name in own_nodes(parameters)}
    domain = None if domain_id is None else checked_domain(domain_id)
    if sim:
        domain = claim_domain() if domain is None else domain
        environment = isolated(environment, domain)
        nodes["sim_node"] = ["--domain-id", str(domain)]
    elif domain is not None:
        environment["ROS_DOMAIN_ID"] = str(domain)
    settings = {**with_task_checkpoint(path, overrides), "config": str(path)}
    commands = {
        name: node_command(python, name, own, settings, log_level) for name, own in nodes.items()
    }
    if sim and parameters.get("simulation.controller") == "ros2_control":
        from_desired = parameters.get("simulation.interpolate_from_desired_state")
        from_desired = from_desired is None or _is_true(from_desired)
        commands[MANAGER] = simulated_manager_command(from_desired, log_level)
    return Description(commands, environment, domain if sim else None)


def _is_true(value: object) -> bool:
    """Read as the config's own validation will read it, so that no spelling of "true" escapes."""
    return str(value).lower() in ("true", "t", "yes", "y", "on", "1", "1.0")


def own_nodes(parameters: Collection[str]) -> list[str]:
    """Return the nodes that a config with these keys asks for, apart from the simulator."""
    control = [] if planner_alone(parameters) else ["policy_node", "motion_node"]
    return [*control, PLANNER] if has_section(parameters, "planner") else control


def node_command(
    python: str, name: str, own: Sequence[str], parameters: Overrides, log_level: str = "info"
) -> list[str]:
    """Return the command for a module of `vla_ros.nodes`, with its `own` arguments."""
    command = [python, "-m", f"vla_ros.nodes.{name}", *own, "--ros-args", "--log-level", log_level]
    for key, value in given(parameters).items():
        # As JSON, text stays text when ROS parses it as YAML.
        command += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
    return command


def node_environment() -> dict[str, str]:
    # A model on every core, or idle threads that spin, would keep a stop waiting for one.
    threads = str(max(len(os.sched_getaffinity(0)) // 2, 1))
    ours = {"OMP_NUM_THREADS": threads, "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
    ours["OPENCV_FOR_THREADS_NUM"] = threads
    # Or the C library gives each image's memory back, and the next one must fault it in again.
    ours |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
    return {**ours, **os.environ}


def active_python() -> str:
    """Return the activated virtual environment's Python, which is where pip has put torch."""
    folder = os.environ.get("VIRTUAL_ENV")
    return str(Path(folder, "bin", "python")) if folder else sys.executable
