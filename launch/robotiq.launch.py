"""Starts a Robotiq 2F-85 beside an arm's driver, on ros2_robotiq_gripper's hardware interface.

That package's own launch file takes three names that the arm's driver has too: /controller_manager,
joint_state_broadcaster and /robot_description. Here the gripper has its own of each. Its position
still comes on /joint_states, and its action is still /robotiq_gripper_controller/gripper_cmd.
"""

import os

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown
from launch.substitutions import Command, LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from vla_ros.parameter_file import find_config

MANAGER = "robotiq_controller_manager"
CONTROLLERS = (
    "robotiq_joint_state_broadcaster",
    "robotiq_gripper_controller",
    "robotiq_activation_controller",
)
DESCRIPTION = "robot_description"
DESCRIPTION_TOPIC = f"/robotiq/{DESCRIPTION}"
GRIPPER_TYPE = "robotiq_gripper_controller.type"
# Activation runs the fingers through their travel, and the manager does not answer until it ends.
PATIENCE_S = "60"


def _description() -> Node:
    model = PathJoinSubstitution(
        [FindPackageShare("robotiq_description"), "urdf", "robotiq_2f_85_gripper.urdf.xacro"]
    )
    port = LaunchConfiguration("com_port")
    urdf = Command(["xacro ", model, " use_fake_hardware:=false com_port:=", port])
    return Node(
        package="robot_state_publisher",
        executable="robot_state_publisher",
        namespace="robotiq",
        parameters=[{DESCRIPTION: ParameterValue(urdf, value_type=str)}],
        # This model stands on `world`, not on the arm, so its frames would mislead.
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
    )


def _manager(settings: str) -> Node:
    humble = os.environ.get("ROS_DISTRO") == "humble"
    family = "position_controllers" if humble else "parallel_gripper_action_controller"
    return Node(
        package="controller_manager",
        executable="ros2_control_node",
        parameters=[settings, {GRIPPER_TYPE: f"{family}/GripperActionController"}],
        remappings=[
            # `name=` would rename every controller in the process too.
            ("controller_manager:__node", MANAGER),
            (f"~/{DESCRIPTION}" if humble else DESCRIPTION, DESCRIPTION_TOPIC),
        ],
        output="screen",
        on_exit=Shutdown(),
    )


def generate_launch_description() -> LaunchDescription:
    settings = str(find_config("ur5e").parent / "controllers" / "robotiq_2f_85.yaml")
    spawner = Node(
        package="controller_manager",
        executable="spawner",
        arguments=[
            *CONTROLLERS,
            *("--controller-manager", f"/{MANAGER}"),
            *("--controller-manager-timeout", PATIENCE_S),
            *("--param-file", settings),
        ],
        output="screen",
    )
    port = DeclareLaunchArgument(
        "com_port",
        default_value="/dev/ttyUSB0",
        description="The gripper's serial port. On a UR's tool connector, /tmp/ttyUR",
    )
    return LaunchDescription([port, _description(), _manager(settings), spawner])
