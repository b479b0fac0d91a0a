"""Starts policy_node and motion_node, and the planner and simulated cell if the config asks."""

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction

from vla_ros.launching.actions import RobotProcesses, namespace_in
from vla_ros.launching.description import EXPLAINED_STATUS, PLANNER, POLICY, active_python, describe
from vla_ros.launching.isolation import announcement
from vla_ros.parameter_file import DEFAULT_CONFIG

# launch argument: the config key that it overrides, and its description
OVERRIDES = {
    "sim": ("sim", "true to run the simulated cell, on loopback in a ROS domain of its own"),
    "policy": ("policy", "The kind of policy"),
    "checkpoint": ("checkpoint", "A folder, a name on the hub, a shipped one, or ws://HOST:PORT"),
    "preset": ("preset", "bridge, libero, aloha, droid or a contract file, where there is none"),
    "server_python": ("server_python", "Another Python, in which the policy runs as a server"),
    "instruction": ("instruction", "The task; in simulation {color} stands for the target's"),
    "task": ("simulation.task", "In simulation: pick, place, press or wipe, with its checkpoint"),
    "target": ("simulation.target", "In the simulated place task: plate or tray"),
    "color": ("simulation.color", "In simulation, the colour of the target block"),
    "controller": ("simulation.controller", "In simulation: imitation, or ros2_control's own"),
    "episodes": ("simulation.episodes", "In simulation, how many episodes to stage and then end"),
    "dry_run": ("dry_run", "true to do everything but command the arm"),
    "use_sim_time": ("use_sim_time", "true to go by /clock, which a simulated cell then publishes"),
    "real_time_factor": ("simulation.real_time_factor", "The simulated cell's pace on its /clock"),
}


def _dispensable(name: str, status: int) -> bool:
    """If a model's node crashes, motion_node stays, to brake and to say why."""
    return name in (POLICY, PLANNER) and status != EXPLAINED_STATUS


def _nodes(context: LaunchContext) -> list[Action]:
    values = context.launch_configurations
    description = describe(
        values["config"],
        {key: values[name] for name, (key, _) in OVERRIDES.items()},
        values["domain_id"] or None,
        active_python(),
        namespace=namespace_in(context),
    )
    domain = description.isolated_domain
    notices = [] if domain is None else [LogInfo(msg=announcement(domain))]
    return [*notices, *RobotProcesses(description, _dispensable).actions.values()]


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "config": (DEFAULT_CONFIG, "A robot's file, or the name of a shipped one"),
        "namespace": ("", "For the nodes, and so for the config's relative topics"),
        "domain_id": ("", "The ROS domain; a simulation picks a free one by default"),
        **{name: ("", f"{text}. Default: the config's") for name, (_, text) in OVERRIDES.items()},
    }
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    # The group keeps these defaults from a file that includes this one.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=_nodes)])])
