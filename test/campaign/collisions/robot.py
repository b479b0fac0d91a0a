"""The config of a scene's robot, and the files that it names."""

import re

import numpy as np
from scipy.spatial import ConvexHull

from campaign.collisions.lines import MOST_RAD
from campaign.collisions.scenario import CLOSED_M
from vla_ros.config import parse_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.sim.cell import ARM_JOINTS

JOINTS = (ARM_JOINTS, tuple(f"twin_{name}" for name in ARM_JOINTS))
FINGERS = ("finger_joint", "twin_finger_joint")
MAX_FORCE_N = 60.0

_URDF = "package://vla_ros/sim/ur5e.urdf"
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def config_for(scene, folder, home, checking, force):
    """Write the scene's files into `folder`, and return its config.

    Args:
        scene: The scene.
        folder: A Path that outlives the config.
        home: (arms, 6).
        checking: `collisions.enabled`.
        force: Whether the first arm has a force sensor.
    """
    values = {"cameras.scene.topic": "/scene", "instruction": "hit it", "dry_run": False}
    for arm in range(scene.arms):
        values |= _arm(scene, arm, folder, home[arm].tolist())
    if force:
        values["force"] = {"topic": "/force", "max_force_n": MAX_FORCE_N, "max_torque_nm": 8.0}
    obstacles = {
        f"{obstacle.kind}_{index}": _obstacle(obstacle, folder / f"{scene.number}_{index}.stl")
        for index, obstacle in enumerate(scene.obstacles)
    }
    values["collisions"] = collisions = {"enabled": checking, "obstacles": obstacles}
    if scene.twin is not None:
        collisions["second_base_m"] = scene.twin[:3].tolist()
        collisions["second_base_rpy"] = [0.0, 0.0, float(scene.twin[3])]
    if not scene.fingers_may_touch:
        collisions["touch_links"] = []
    return parse_config(values, "the collision campaign")


def _arm(scene, arm, folder, home):
    section, prefix = ("", "second_")[arm], ("", "twin_")[arm]
    rates = ("max_velocity", "max_acceleration", "max_jerk")
    return {
        f"joint_states.arm{arm}": {
            "topic": f"/joints{arm}",
            "joints": [*JOINTS[arm], FINGERS[arm]],
        },
        f"{section}gripper": {
            "joint": FINGERS[arm],
            "command_topic": f"/grip{arm}",
            "open": 0.0,
            "closed": CLOSED_M,
        },
        f"{section}arm": {
            **dict(zip(rates, scene.limits.tolist(), strict=True)),
            "joints": JOINTS[arm],
            "command_topic": f"/commands{arm}",
            "controller": "forward" if scene.forward else "trajectory",
            "latency_s": scene.latency_s,
            "speed_scaling_topic": f"/scaling{arm}" if scene.slider else None,
            "min_position": (-MOST_RAD).tolist(),
            "max_position": MOST_RAD.tolist(),
            # The default would fault at the first fast move of an arm that lags by 40 ms.
            "max_tracking_error": max(0.15, 0.08 * float(scene.limits[0].max())),
            "home": home,
            "urdf": _twin_urdf(folder) if arm else _URDF,
            "base_link": f"{prefix}base_link",
            "tool_link": f"{prefix}tcp",
            "floor_m": -float(scene.twin[2]) if arm else 0.0,
        },
    }


def _twin_urdf(folder):
    path = folder / "twin.urdf"
    if not path.exists():
        path.write_text(re.sub(r' (name|link|joint)="', r' \1="twin_', read_urdf(_URDF)))
    return str(path)


def _obstacle(obstacle, path):
    place = {"position_m": obstacle.position_m.tolist(), "rpy": obstacle.rpy.tolist()}
    half_m = obstacle.half_m.tolist()
    if obstacle.shape == "mesh":
        if not path.exists():
            _write_stl(obstacle.parts, path)
        return place | {"mesh": str(path)}
    sizes = {
        "box": {"box_m": [2 * half for half in half_m]},
        "sphere": {"sphere_radius_m": half_m[0]},
        "cylinder": {"cylinder_radius_m": half_m[0], "cylinder_length_m": 2 * half_m[2]},
    }
    return place | sizes[obstacle.shape]


def _write_stl(parts, path):
    corners = np.vstack([points[ConvexHull(points).simplices] for points in parts])
    triangles = np.zeros(len(corners), _STL_TRIANGLE)
    triangles["corners"] = corners
    path.write_bytes(bytes(80) + len(corners).to_bytes(4, "little") + triangles.tobytes())
