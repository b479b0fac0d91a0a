"""Runs policy_node and motion_node on a bag, with `ros2 bag play`, away from any robot."""

from functools import partial
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited

from vla_ros.errors import VlaRosError
from vla_ros.launching.description import active_python
from vla_ros.launching.isolation import announcement
from vla_ros.launching.replay import describe_replay
from vla_ros.parameter_file import DEFAULT_CONFIG

OVERRIDES = {
    "policy": "The kind of policy. Default: the config's",
    "checkpoint": "A folder, a hub name, a shipped one, or ws://HOST:PORT. Default: the config's",
    "preset": "bridge, libero, aloha, droid or a contract file. Default: the config's",
    "server_python": "Another Python, in which the policy runs as a server. Default: the config's",
    "instruction": "The task. Default: the bag's, or else the config's",
}


def _then(actions: list[Action], event: ProcessExited, context: LaunchContext) -> list[Action]:
    if context.is_shutdown:
        return []
    if event.returncode != 0:  # only an exception makes `ros2 launch` itself fail
        raise VlaRosError(
            f"{event.process_name} ended with status {event.returncode}; its reason is above."
        )
    return actions


def _processes(context: LaunchContext) -> list[Action]:
    values = context.launch_configurations
    replay = describe_replay(
        values["config"],
        {name: values[name] for name in OVERRIDES},
        Path(values["bag"]).expanduser(),
        values["loop"].lower() == "true",
        values["domain_id"] or None,
        active_python(),
        rosbag2=True,
    )

    def process(name: str, command: list[str], after: list[Action]) -> Action:
        environment, on_exit = replay.nodes.environment, partial(_then, after)
        return ExecuteProcess(
            cmd=command, name=name, env=environment, output="screen", on_exit=on_exit
        )

    nodes = [
        process(name, command, [Shutdown(reason=f"{name} ended")])
        for name, command in replay.nodes.commands.items()
    ]
    return [
        LogInfo(msg=announcement(replay.domain, "Replay")),
        process("replay_check", replay.check, nodes),
    ]


def generate_launch_description() -> LaunchDescription:
    declare = DeclareLaunchArgument
    return LaunchDescription(
        [
            declare("bag", description="A bag's folder or file"),
            declare(
                "loop",
                default_value="false",
                choices=["true", "True", "false", "False"],
                description="true to play the bag again and again",
            ),
            declare(
                "config",
                default_value=DEFAULT_CONFIG,
                description="The file of the robot that was recorded, or the name of a shipped one",
            ),
            declare("domain_id", default_value="", description="Default: a free ROS domain"),
            *(declare(key, default_value="", description=text) for key, text in OVERRIDES.items()),
            OpaqueFunction(function=_processes),
        ]
    )
