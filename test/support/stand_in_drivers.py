"""What the real drivers publish and take. From their sources, and not from our configs."""

from dataclasses import dataclass
from math import nan, pi

from vla_ros.config.robot_files import read_urdf


@dataclass(frozen=True)
class Hand:
    """`server` is a kind of stand_in_grippers. The fingers meet an object at `blocked_at`."""

    joints: tuple[str, ...]
    topic: str
    rate_hz: int
    action: str
    server: str
    open: float
    blocked_at: float
    effort: float = nan


@dataclass(frozen=True)
class Driver:
    joints: tuple[str, ...]
    start: tuple[float, ...]
    topic: str
    rate_hz: int
    controller: str
    hand: Hand
    descriptions: tuple[str, ...]
    namespace: str = ""
    effort: float = 1.0
    wrench: str = ""
    best_effort_wrench: bool = False
    speed_scaling: str = ""


def _urdf(root, rows):
    """Each row is a joint's name, its child link, xyz and rpy. A joint without a name is fixed."""
    text, parent = f'<robot name="stand_in"><link name="{root}"/>', root
    for joint, child, xyz, rpy in rows:
        text += (
            f'<link name="{child}"/>'
            f'<joint name="{joint or child + "_joint"}" type="{"revolute" if joint else "fixed"}">'
            f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{xyz}" rpy="{rpy}"/>'
            '<axis xyz="0 0 1"/><limit lower="-7" upper="7" effort="1" velocity="9"/></joint>'
        )
        parent = child
    return text + "</robot>"


def _franka_finger(number, link, yaw, mimic):
    return (
        f'<link name="{link}"/><joint name="fr3_finger_joint{number}" type="prismatic">'
        f'<parent link="fr3_hand"/><child link="{link}"/><origin xyz="0 0 .0584" rpy="0 0 {yaw}"/>'
        f'<axis xyz="0 1 0"/><limit lower="0" upper=".04" effort="100" velocity=".2"/>'
        f"{mimic}</joint>"
    )


_FR3_ORIGINS = ("0 0 .333", "0 0 0", "0 -.316 0", ".0825 0 0", "-.0825 .384 0", "0 0 0", ".088 0 0")
_FR3_URDF = _urdf(
    "fr3_link0",
    [
        *(
            (f"fr3_joint{n}", f"fr3_link{n}", xyz, f"{turns * pi / 2} 0 0")
            for n, xyz, turns in zip(
                range(1, 8), _FR3_ORIGINS, (0, -1, 1, 1, -1, 1, 1), strict=True
            )
        ),
        ("", "fr3_link8", "0 0 .107", "0 0 0"),
        ("", "fr3_hand", "0 0 0", f"0 0 {-pi / 4}"),
        ("", "fr3_hand_tcp", "0 0 .1034", "0 0 0"),
    ],
).replace(
    "</robot>",
    _franka_finger(1, "fr3_leftfinger", 0, "")
    + _franka_finger(2, "fr3_rightfinger", pi, '<mimic joint="fr3_finger_joint1"/>')
    + "</robot>",
)
_KNUCKLE = "robotiq_85_left_knuckle_joint"
_UR_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
_UR5E_URDF = _urdf(
    "base_link",
    [
        ("", "base_link_inertia", "0 0 0", f"0 0 {pi}"),
        ("shoulder_pan_joint", "shoulder_link", "0 0 .1625", "0 0 0"),
        ("shoulder_lift_joint", "upper_arm_link", "0 0 0", f"{pi / 2} 0 0"),
        ("elbow_joint", "forearm_link", "-.425 0 0", "0 0 0"),
        ("wrist_1_joint", "wrist_1_link", "-.3922 0 .1333", "0 0 0"),
        ("wrist_2_joint", "wrist_2_link", "0 -.0997 0", f"{pi / 2} 0 0"),
        ("wrist_3_joint", "wrist_3_link", "0 .0996 0", f"{-pi / 2} 0 0"),
        ("", "tool0", "0 0 0", "0 0 0"),
    ],
)
_SO101_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")

UR5E = Driver(
    joints=tuple(f"{name}_joint" for name in _UR_JOINTS),
    start=(0.03, -1.55, 1.6, -1.58, -1.56, 0.01),
    topic="/joint_states",
    rate_hz=500,
    controller="/scaled_joint_trajectory_controller",
    hand=Hand(
        (_KNUCKLE,),
        "/joint_states",
        500,
        "/robotiq_gripper_controller/gripper_cmd",
        "gripper_controller",
        open=0.0,
        blocked_at=0.4,
    ),
    # robotiq.launch.py keeps the gripper's model off this topic. A lab's own launch file may not.
    descriptions=(
        _urdf("world", [(_KNUCKLE, "robotiq_85_left_knuckle_link", "0 0 0", "0 0 0")]),
        _UR5E_URDF,
    ),
    wrench="/force_torque_sensor_broadcaster/wrench",
    speed_scaling="/speed_scaling_state_broadcaster/speed_scaling",
)

FR3 = Driver(
    joints=tuple(f"fr3_joint{n}" for n in range(1, 8)),
    start=(0.03, -0.77, 0.01, -2.34, -0.02, 1.58, 0.8),
    topic="/franka/joint_states",
    rate_hz=1000,
    controller="/fr3_arm_controller",
    hand=Hand(
        ("fr3_finger_joint1", "fr3_finger_joint2"),
        "/franka_gripper/joint_states",
        15,
        "/franka_gripper/gripper_action",
        "franka",
        open=0.04,  # as homing leaves it: wider than the config's `open`
        blocked_at=0.025,
        effort=0.0,
    ),
    descriptions=(_FR3_URDF,),
    wrench="/franka_robot_state_broadcaster/external_wrench_in_stiffness_frame",
    best_effort_wrench=True,
)


def franka_motion(goal_m, fingers_m, homed_m):
    """What Franka's hand does with a goal. Each argument is half a width."""
    if not 0 <= goal_m <= homed_m:
        return "refuse"
    if 2 * abs(goal_m - fingers_m) < 1e-4:
        return "nothing"
    return "move" if goal_m > fingers_m else "grasp"


def so101(side=""):
    """In a namespace, the driver puts it before the names of joints and links too."""
    prefix, namespace = (f"{side}/", f"/{side}") if side else ("", "")
    both = read_urdf("package://vla_ros/robots/so101_dual.urdf")
    left = both[: both.index('<link name="right/')] + "</robot>"
    return Driver(
        joints=tuple(f"{prefix}{name}_joint" for name in _SO101_JOINTS),
        start=(-0.04 if side == "right" else 0.03, -0.48, 0.52, 0.98, 0.01),
        topic=f"{namespace}/joint_states",
        rate_hz=50,
        controller=f"{namespace}/joint_trajectory_controller",
        hand=Hand(
            (f"{prefix}gripper_joint",),
            "",  # in the arm's message
            50,
            f"{namespace}/gripper_controller/gripper_cmd",
            "parallel_gripper_controller",
            open=1.0,
            blocked_at=0.3,
        ),
        descriptions=(left.replace("left/", prefix),),
        namespace=namespace,
        effort=nan,
    )


def usb_cam_stamp_ns(captured_ns, started_ns):
    """usb_cam 0.8.1 all but drops the fraction of the second in which it was started."""
    fraction_ns = started_ns % 10**9
    return captured_ns - fraction_ns + fraction_ns // 1000


_REALSENSE = ("/camera/scene/color/image_raw", "/camera/wrist/color/image_raw")
CELLS = {
    "ur5e": ([UR5E], _REALSENSE),
    "fr3": ([FR3], _REALSENSE),
    "so101": ([so101()], ("/scene/image_raw", "/wrist/image_raw")),
    "so101_dual": (
        [so101("left"), so101("right")],
        ("/scene/image_raw", "/left_wrist/image_raw", "/right_wrist/image_raw"),
    ),
}
"""For each shipped config, its arms' drivers and its cameras' topics."""
