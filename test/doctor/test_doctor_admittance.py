"""What doctor makes of an admittance controller behind the trajectory controller."""

import pytest

from vla_ros.doctor.graph import Graph, Peer, connections
from vla_ros.messages.standard import FLOAT_ARRAY, JOINT_TRAJECTORY
from vla_ros.motion.controller.admittance import AXES, STATUS, STIFFNESS

from support.streams import make_config

YIELDS = {"arm.admittance_topic": "/soft/status", "arm.tool_link": "tool"}
SETTINGS = {"joints": ["a", "b"], AXES: [True] * 3 + [False] * 3, STIFFNESS: [500.0] * 3 + [0] * 3}


def found(overrides, follower="soft/", status=STATUS, **settings):
    own = {"joints": ["a", "b"], "interpolate_from_desired_state": True}
    graph = Graph(
        {"/soft/status": [Peer("/soft", status)]} if status else {},
        {"/command": [Peer("/arm", JOINT_TRAJECTORY)], "/grip": [Peer("/hand", FLOAT_ARRAY)]},
        {
            "/arm": {**own, "command_joints": [f"{follower}a", f"{follower}b"]},
            "/soft": SETTINGS | settings,
        },
    )
    return [*connections(make_config(**overrides), graph)]


def test_a_sound_chain_gets_a_note_on_how_hard_it_can_press():
    (note,) = found(YIELDS)
    assert note.note
    assert "At 500 N/m, a steady 15 N takes it to arm.max_yield_m (0.03)" in note.text


def test_a_chain_to_another_kind_of_controller_is_left_alone():
    assert found({}, follower="pid/") == []


@pytest.mark.parametrize(
    ("overrides", "robot", "words"),
    [
        ({}, {}, "Set arm.admittance_topic to /soft/status"),
        (YIELDS, {"follower": ""}, "so the arm is stiff"),
        (YIELDS, {"status": None}, "No admittance controller publishes /soft/status"),
        ({**YIELDS, "arm.admittance_topic": "/other/status"}, {}, "Set it to /soft/status"),
        (YIELDS, {"joints": ["a"]}, "/soft drives a, but arm.joints is a, b"),
        (YIELDS, {STIFFNESS: [500.0, 500.0, 0, 0, 0, 0]}, "no admittance.stiffness in z, so"),
        (YIELDS, {"admittance.damping_ratio": [0, 1, 1, 0, 0, 0]}, "damping_ratio in x, so"),
    ],
)
def test_a_wrong_chain_is_a_problem(overrides, robot, words):
    (finding,) = found(overrides, **robot)
    assert words in str(finding)
    assert not finding.note
