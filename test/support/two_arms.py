"""A robot with two arms, and contracts for it."""

import yaml

from vla_ros.contract import Action, Gripper, SecondArm

from support.streams import make_config, make_contract

LIMITS = {"min_position": -3.0, "max_position": 3.0, "max_velocity": 1.0, "workspace": "none"}
CLOSURE = Gripper(open=0, closed=1)

# The second arm differs from the first in its joint count, controller and gripper's polarity.
SECOND = {
    "joint_states.right.topic": "/right/joints",
    "second_arm": {"joints": ["x", "y", "z"], "command_topic": "/right/command", **LIMITS},
    "second_gripper": {"joint": "h", "command_topic": "/right/grip", "open": 0.0, "closed": 2.0},
    "second_force": {"topic": "/right/force", "max_force_n": 20, "max_torque_nm": 5},
}
CONFIG = make_config(**SECOND)


LEFT, RIGHT = ([f"{side}_{n}" for n in range(6)] for side in ("left", "right"))
ALOHA_CAMERAS = ("scene", "left_wrist", "right_wrist")
ALOHA = {
    "cameras": {name: {"topic": f"/{name}", "stale_s": 5.0} for name in ALOHA_CAMERAS},
    "joint_states": {"both": {"topic": "/joints", "stale_s": 2.0}},
    "arm": {"joints": LEFT, "command_topic": "/left", **LIMITS},
    "gripper": {"joint": "g", "command_topic": "/left_grip", "open": 0.058, "closed": 0.018},
    "second_arm": {"joints": RIGHT, "command_topic": "/right", **LIMITS},
    "second_gripper": {"joint": "h", "command_topic": "/right_grip", "open": 0.0, "closed": 0.8},
    "motion": {"max_observation_age_s": 30.0, "heartbeat_timeout_s": 5.0, "max_hold_s": 100.0},
    "dry_run": False,
    "policy": "openvla-oft",
    "preset": "aloha",
    "instruction": "fold the shirt",
}


def contract(space="joint_absolute", joints=("b", "a"), second=("z", "x", "y"), **settings):
    settings = {"gripper": CLOSURE, "chunk_length": 8, **settings}
    other = None if second is None else SecondArm(joints=second, gripper=CLOSURE)
    action = Action(space=space, joints=joints, second_arm=other, **settings)
    return make_contract(action=action, state_joints=CONFIG.joints[::-1])


def config_file(folder, parameters):
    (folder / "robot.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    return str(folder / "robot.yaml")
