"""What doctor makes of who publishes and who listens."""

from vla_ros.doctor.graph import Graph, Peer, connections
from vla_ros.messages.standard import FLOAT_ARRAY, JOINT_TRAJECTORY

from support.streams import make_config

ACTION = {"joint": "g", "action": "/hand/gripper_cmd", "open": 0.08, "closed": 0.0}


def found_in(graph, **overrides):
    graph.subscribers.setdefault("/grip", [Peer("/hand", FLOAT_ARRAY)])
    return [str(finding) for finding in connections(make_config(**overrides), graph)]


def test_a_recorder_is_no_controller_and_the_nearest_real_one_is_offered():
    subscribers = {
        "/command": [Peer("/rosbag2_recorder", JOINT_TRAJECTORY)],
        "/scaled/command": [Peer("/scaled", JOINT_TRAJECTORY)],
    }
    assert found_in(Graph(subscribers=subscribers)) == [
        "No controller listens on /command. Did you mean '/scaled/command'? Set arm.command_topic."
    ]


def test_a_forward_controller_must_be_declared_and_have_the_joints_in_the_configs_order():
    graph = Graph(subscribers={"/command": [Peer("/forward", FLOAT_ARRAY)]})
    assert found_in(graph)[0].endswith("Set arm.controller to forward.")
    forward = {"arm.controller": "forward"}
    for joints, words in (["b", "a"], "in that order"), (["a"], "but arm.joints is a, b"):
        graph.parameters["/forward"] = {"joints": joints}
        assert words in found_in(graph, **forward)[0]
    graph.parameters["/forward"] = {"joints": ["a", "b"]}
    assert found_in(graph, **forward) == []


def test_a_missing_gripper_action_server_is_named_with_the_nearest_one():
    feedback = Peer("/hand", "control_msgs/action/GripperCommand_FeedbackMessage")
    graph = Graph({"/my_hand/gripper_cmd/_action/feedback": [feedback]})
    assert found_in(graph, gripper=ACTION)[-1] == (
        "Nothing serves the gripper's action /hand/gripper_cmd. "
        "Did you mean '/my_hand/gripper_cmd'? Set gripper.action."
    )
    graph.publishers["/hand/gripper_cmd/_action/feedback"] = [feedback]
    assert len(found_in(graph, gripper=ACTION)) == 1  # the arm's controller
    graph.has_control_msgs = False
    assert "needs control_msgs" in found_in(graph, gripper=ACTION)[-1]


def test_two_publishers_on_a_cameras_topic_are_named():
    cameras = [Peer(node, "sensor_msgs/msg/Image") for node in ("/left", "/right")]
    assert "/lead has 2 publishers: /left, /right." in found_in(Graph({"/lead": cameras}))[0]
