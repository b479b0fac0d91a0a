"""Two arms over real DDS."""

import json
import sys
import time

import numpy as np
import pytest
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.errors import VlaRosError
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.isolation import claim_domain, isolated
from vla_ros.launching.processes import any_finished, running
from vla_ros.messages import standard
from vla_ros.nodes.replay.checks import refuse_drivers

from support.probe import probing
from support.streams import make_config
from support.two_arms import (
    ALOHA,
    ALOHA_CAMERAS,
    CONFIG,
    LEFT,
    RIGHT,
    SECOND,
    config_file,
)
from support.vectors import Case

approx = pytest.approx
pytestmark = pytest.mark.live


def test_a_replay_refuses_any_sign_of_the_second_arm():
    with probing(claim_domain()) as probe:
        for topic in ("/right/command", "/right/grip", "/right/force"):
            refuse_drivers(probe.node, CONFIG, players=0)
            publisher = probe.node.create_publisher(Float64MultiArray, topic, 1)
            probe.wait_for(lambda topic=topic: probe.node.count_publishers(topic))
            with pytest.raises(VlaRosError, match=f"publishes {topic}"):
                refuse_drivers(probe.node, CONFIG, players=0)
            probe.node.destroy_publisher(publisher)
            probe.wait_for(lambda topic=topic: not probe.node.count_publishers(topic))

        hand = {"joint": "h", "action": "/right/hand", "open": 0.0, "closed": 2.0}
        feedback = "/right/hand/_action/feedback"  # which only an action's server publishes
        probe.node.create_publisher(Float64MultiArray, feedback, 1)
        probe.wait_for(lambda: probe.node.count_publishers(feedback))
        with pytest.raises(VlaRosError, match="serves /right/hand"):
            refuse_drivers(probe.node, make_config(**SECOND | {"second_gripper": hand}), players=0)


def test_the_aloha_checkpoint_drives_two_arms_through_the_nodes(vectors, tmp_path):
    # Whatever the random weights say, these statistics give each column a value of its own.
    left, right = np.linspace(0.02, 0.12, 6), np.linspace(-0.02, -0.12, 6)
    columns = np.array([*left, 0.25, *right, 0.875])
    checkpoint = Case(vectors, "oft_film_aloha").copy(tmp_path / "checkpoint")
    statistics = json.loads((checkpoint / "dataset_statistics.json").read_text())
    bounds = {"min": (columns - 1e-5).tolist(), "max": (columns + 1e-5).tolist()}
    statistics["aloha_synthetic"]["action"] |= bounds
    (checkpoint / "dataset_statistics.json").write_text(json.dumps(statistics))
    expected = dict(zip([*LEFT, *RIGHT], [*left, *right], strict=True)) | {"g": 0.028, "h": 0.1}

    settings = {"config": config_file(tmp_path, ALOHA), "checkpoint": str(checkpoint)}
    nodes = {
        n: node_command(sys.executable, n, [], settings) for n in ("policy_node", "motion_node")
    }
    domain = claim_domain()
    description = Description(nodes, isolated(node_environment(), domain), domain)
    with running(description) as processes, probing(domain) as probe:
        node, commanded = probe.node, {}
        positions = dict.fromkeys(np.random.default_rng(0).permutation([*expected]).tolist(), 0.0)
        joints = node.create_publisher(JointState, "/joints", 10)
        cameras = [node.create_publisher(Image, f"/{name}", 10) for name in ALOHA_CAMERAS]

        def publish():
            now_ns, pixels = time.time_ns(), np.zeros((8, 8, 3), np.uint8)
            joints.publish(standard.joint_state("", now_ns, positions, [*positions.values()]).data)
            for camera in cameras:
                camera.publish(standard.rgb_image("", now_ns, "", pixels).data)

        def follow(topic, moved, values):
            commanded[topic] = list(moved)
            positions.update(zip(moved, values, strict=True))

        node.create_timer(0.04, publish)
        for side, finger in (("/left", "g"), ("/right", "h")):
            node.create_subscription(
                JointTrajectory,
                side,
                lambda m, t=side: follow(t, m.joint_names, m.points[-1].positions),
                10,
            )
            node.create_subscription(
                Float64MultiArray, f"{side}_grip", lambda m, j=finger: follow(j, [j], m.data), 10
            )
        probe.wait_for(lambda: any_finished(processes) or probe.call(names.START).success)
        probe.wait_for(lambda: positions == approx(expected, abs=0.004) or "fault" in probe.state)
        assert positions == approx(expected, abs=0.004), probe.state
        assert (commanded["/left"], commanded["/right"]) == (LEFT, RIGHT)
