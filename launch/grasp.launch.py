"""Starts policy_node and motion_node, and the planner and simulated cell if the config asks."""

from functools import partial

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited

from vla_ros.launching.description import PLANNER, active_python, describe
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
    "task": ("simulation.task", "In simulation: pick, place or press, with its checkpoint"),
    "target": ("simulation.target", "In the simulated place task: plate or tray"),
    "color": ("simulation.color", "In simulation, the colour of the target block"),
    "controller": ("simulation.controller", "In simulation: imitation, or ros2_control's own"),
    "episodes": ("simulation.episodes", "In simulation, how many episodes to stage and then end"),
    "dry_run": ("dry_run", "true to do everything but command the arm"),
}


def _after_exit(name: str, event: ProcessExited, context: LaunchContext) -> list[Action]:
    # If a model's node crashes, motion_node stays to brake and say why. Status 2 is a bad setting.
    if context.is_shutdown or (name in ("policy_node", PLANNER) and event.returncode != 2):
        return []
    return [Shutdown(reason=f"{name} ended")]


def _nodes(context: LaunchContext) -> list[Action]:
    values = context.launch_configurations
    overrides = {key: values[name] for name, (key, _) in OVERRIDES.items()}
    description = describe(
        values["config"], overrides, values["domain_id"] or None, active_python()
    )
    domain = description.isolated_domain
    return [
        *([] if domain is None else [LogInfo(msg=announcement(domain))]),
        *(
            ExecuteProcess(
                cmd=command,
                name=name,
                env=description.environment,
                output="screen",
                on_exit=partial(_after_exit, name),
            )
            for name, command in description.commands.items()
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "config": (DEFAULT_CONFIG, "A robot's file, or the name of a shipped one"),
        "domain_id": ("", "The ROS domain; a simulation picks a free one by default"),
        **{name: ("", f"{text}. Default: the config's") for name, (_, text) in OVERRIDES.items()},
    }
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_nodes)])
