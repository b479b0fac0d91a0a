"""The one description of the processes, for the launch file and the command line alike."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vla_ros.launching.isolation import checked_domain, checked_namespace, claim_domain, isolated
from vla_ros.launching.node_process import NodeProcess, Value
from vla_ros.launching.ros2_control import ADMITTANCE, MANAGER, simulated_manager
from vla_ros.parameter_file import (
    check_simulated_topics,
    find_config,
    has_section,
    is_true,
    planner_alone,
    read_parameters,
)

Overrides = Mapping[str, Value | None]
TASK_NAMES = ("pick", "place", "press", "wipe")
# The tasks that the cell does with an arm that yields.
CONTACT_TASKS = ("wipe",)
_YIELDS = "arm.admittance_topic"
# The overrides that keep a contact task from making the arm yield.
STIFF: Overrides = {_YIELDS: None}
POLICY = "policy_node"
PLANNER = "planner_node"
# A node's exit status for an error that it has explained, such as a bad setting.
EXPLAINED_STATUS = 2
# Set for a node that is to end when the launch does, even if that is killed.
ENDS_WITH_PARENT = "VLA_ROS_ENDS_WITH_PARENT"
# Above these the C library gives an image's memory back, and the next must fault it in again.
_MMAP_THRESHOLD_BYTES = 32 << 20
_TRIM_THRESHOLD_BYTES = 64 << 20


@dataclass(frozen=True)
class Description:
    """The processes of one robot.

    Attributes:
        commands: Each process's whole command line, by its name.
        environment: For all of them.
        isolated_domain: The ROS domain of a simulation or a replay, and None on a real robot.
        namespace: That of the nodes, such as `/` or `/left`.
        nodes: Those of the processes that take ROS's arguments, as launch_ros wants them.
    """

    commands: dict[str, list[str]]
    environment: dict[str, str]
    isolated_domain: int | None
    namespace: str = "/"
    nodes: Mapping[str, NodeProcess] = field(default_factory=dict)


def given(overrides: Overrides) -> dict[str, Value]:
    """Return the overrides that are neither None nor empty."""
    return {key: value for key, value in overrides.items() if value is not None and value != ""}


def with_task_checkpoint(config: str | Path, overrides: Overrides) -> Overrides:
    """A task that is asked for brings its own checkpoint, if the config has only a shipped one.

    A contact task also makes the cell's arm yield, unless `overrides` has `STIFF`.
    """
    task = overrides.get("simulation.task")
    if task not in TASK_NAMES:
        return overrides
    parameters = read_parameters(find_config(config))
    if task in CONTACT_TASKS and _YIELDS not in parameters:
        overrides = {_YIELDS: f"{ADMITTANCE}/status", **overrides}
    if parameters.get("checkpoint") in TASK_NAMES and not overrides.get("checkpoint"):
        overrides = {**overrides, "checkpoint": task}
    return overrides


def describe(
    config: str,
    overrides: Overrides,
    domain_id: int | str | None = None,
    python: str = sys.executable,
    log_level: str = "info",
    namespace: str = "/",
) -> Description:
    """Describe the nodes for a config. Each node validates the config itself.

    Args:
        config: A robot's file, or the name of a shipped one.
        overrides: Laid over the file, by dotted name. None and "" count as not given.
        domain_id: The ROS domain. Without it a simulation claims a free one.
        python: The interpreter for our own nodes.
        log_level: As ROS names it.
        namespace: For the nodes, and so for the config's relative topics.
    """
    path, namespace = find_config(config), checked_namespace(namespace)
    parameters = {**read_parameters(path), **given(overrides)}
    check_simulated_topics(parameters, namespace)
    sim = is_true(parameters.get("sim"))
    if not sim:  # an including launch file may have arguments of the same names, such as controller
        overrides = {k: value for k, value in overrides.items() if not k.startswith("simulation.")}
    environment = node_environment()
    arguments: dict[str, list[str]] = {name: [] for name in own_nodes(parameters)}
    domain = None if domain_id is None else checked_domain(domain_id)
    if sim:
        domain = claim_domain() if domain is None else domain
        environment = isolated(environment, domain)
        arguments["sim_node"] = ["--domain-id", str(domain)]
    elif domain is not None:
        environment["ROS_DOMAIN_ID"] = str(domain)
    settings = {**with_task_checkpoint(path, overrides), "config": str(path)}
    nodes = {
        name: node_process(python, name, own, settings, log_level)
        for name, own in arguments.items()
    }
    if sim and parameters.get("simulation.controller") == "ros2_control":
        nodes[MANAGER] = simulated_manager({**parameters, **given(settings)}, namespace, log_level)
    commands = {name: node.command(namespace) for name, node in nodes.items()}
    return Description(commands, environment, domain if sim else None, namespace, nodes)


def own_nodes(parameters: Collection[str]) -> list[str]:
    """Return the nodes that a config with these keys asks for, apart from the simulator."""
    control = [] if planner_alone(parameters) else [POLICY, "motion_node"]
    return [*control, PLANNER] if has_section(parameters, "planner") else control


def node_process(
    python: str, name: str, own: Sequence[str], parameters: Overrides, log_level: str = "info"
) -> NodeProcess:
    """Return the process for a module of `vla_ros.nodes`, with its `own` arguments."""
    program = [python, "-m", f"vla_ros.nodes.{name}", *own]
    return NodeProcess(program, given(parameters), ["--log-level", log_level])


def node_command(python: str, name: str, own: Sequence[str], parameters: Overrides) -> list[str]:
    """As `node_process`, as a command line for the root namespace."""
    return node_process(python, name, own, parameters).command()


def node_environment() -> dict[str, str]:
    """Return this process's environment, with our defaults for what the user has not set."""
    # A model on every core, or idle threads that spin, would keep a stop waiting for one.
    half_the_cores = str(max(len(os.sched_getaffinity(0)) // 2, 1))
    return {
        "OMP_NUM_THREADS": half_the_cores,
        "OPENCV_FOR_THREADS_NUM": half_the_cores,
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_WAIT_POLICY": "PASSIVE",
        "MALLOC_MMAP_THRESHOLD_": str(_MMAP_THRESHOLD_BYTES),
        "MALLOC_TRIM_THRESHOLD_": str(_TRIM_THRESHOLD_BYTES),
        **os.environ,
    }


def active_python() -> str:
    """Return the activated virtual environment's Python, which is where pip has put torch."""
    folder = os.environ.get("VIRTUAL_ENV")
    return str(Path(folder, "bin", "python")) if folder else sys.executable
