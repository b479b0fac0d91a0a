"""Runs policy_node and motion_node on a bag, with `ros2 bag play`, away from any robot."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    LogInfo,
    OpaqueFunction,
)
from launch.events.process import ProcessExited

from vla_ros.launching.actions import RobotProcesses, fail_at_the_end, namespace_in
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
        namespace=namespace_in(context),
    )
    # The nodes start after the check, when an including file has moved on to other settings.
    scope = dict(values)
    restore = OpaqueFunction(function=lambda later: later.launch_configurations.update(scope))
    nodes = GroupAction([restore, *RobotProcesses(replay.nodes).actions.values()], forwarding=False)

    def after_check(event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown:
            return []
        return [fail_at_the_end("replay_check", event.returncode) if event.returncode else nodes]

    check = ExecuteProcess(
        cmd=replay.check,
        name="replay_check",
        env=replay.nodes.environment,
        output="screen",
        on_exit=after_check,
    )
    return [LogInfo(msg=announcement(replay.domain, "Replay")), check]


def generate_launch_description() -> LaunchDescription:
    declare = DeclareLaunchArgument
    declarations = [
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
        declare("namespace", default_value="", description="The one that the bag was recorded in"),
        declare("domain_id", default_value="", description="Default: a free ROS domain"),
        *(declare(key, default_value="", description=text) for key, text in OVERRIDES.items()),
    ]
    # The group keeps these defaults from a file that includes this one.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=_processes)])])
