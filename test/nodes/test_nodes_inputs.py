"""The nodes as processes, with inputs or settings that are wrong or unusual."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped
from rcl_interfaces.srv import GetParameters
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.parameter_file import find_config

from support.probe import PATIENCE_S, probing


@contextmanager
def simulation(**overrides):
    description = describe("ur5e_sim", {"policy": "sweep", **overrides})
    with running(description) as processes, probing(description.isolated_domain) as probe:
        yield probe, processes


@pytest.mark.live
def test_each_missing_or_bad_input_is_named_and_the_arm_stays_still(capfd):
    topics = {"joint_states.arm.topic": "/my/joint_states", "cameras.wrist.topic": "/my/image"}
    # On the default executor, force at 500 Hz would leave two slow cores nothing to spare.
    topics["force.topic"] = "/my/force"
    with simulation(executor="default", **topics, **{"motion.max_hold_s": 600}) as (probe, _):
        node, prefix = probe.node, ["ur_"]
        probe.wait_for_state("idle: no message on /my/joint_states")
        log = []
        hint = "Nothing publishes /my/joint_states. Did you mean '/joint_states'?"
        probe.wait_for(lambda: log.append(capfd.readouterr().err) or hint in "".join(log))

        def relay_arm():
            force.publish(WrenchStamped(header=probe.joints.header))
            renamed = [prefix[0] + name for name in probe.joints.name]
            joints.publish(
                JointState(header=probe.joints.header, name=renamed, position=probe.joints.position)
            )

        joints = node.create_publisher(JointState, "/my/joint_states", qos_profile_sensor_data)
        force = node.create_publisher(WrenchStamped, "/my/force", 10)
        probe.wait_for(lambda: probe.joints is not None)
        node.create_timer(0.02, relay_arm)
        probe.wait_for_state(
            "has no joint 'shoulder_pan_joint'. Did you mean 'ur_shoulder_pan_joint'"
        )

        prefix[0] = ""
        probe.wait_for_state("idle: no message on /my/image")

        def relay_image(image):
            if camera is None:
                return
            if camera.msg_type is Image:
                image.encoding = "rgb9"
                camera.publish(image)
            else:
                pixels = np.array(image.data, np.uint8).reshape(image.height, image.width, 3)
                data = cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
                camera.publish(CompressedImage(header=image.header, format="png", data=data))

        camera = node.create_publisher(Image, "/my/image", 10)
        node.create_subscription(Image, "/wrist/image_raw", relay_image, 10)
        probe.wait_for_state("/my/image cannot be used: the image encoding 'rgb9' is unknown")
        refusal = probe.call(names.START)
        assert not refusal.success
        assert probe.commands == []
        assert probe.speed < 0.002

        # Cured by a driver with another type and QoS, to which the node must adapt.
        node.destroy_publisher(camera)
        camera = None
        probe.wait_for(lambda: not node.count_publishers("/my/image"))
        camera = node.create_publisher(CompressedImage, "/my/image", qos_profile_sensor_data)
        probe.wait_for(lambda: probe.speed > 0.3)
        node.destroy_subscription(next(s for s in node.subscriptions if s.msg_type is Image))
        probe.wait_for_state("holding: /my/image is stale")
        probe.assert_comes_to_rest()


@pytest.mark.live
def test_a_dry_run_plans_but_commands_nothing_and_text_stays_text():
    text = 'yes: "pick" [up] the {color} $(block) # größer\\'
    with simulation(dry_run=True, instruction=text) as (probe, _):
        planned = []
        topic = names.COMMANDED_TRAJECTORY
        probe.node.create_subscription(JointTrajectory, topic, lambda m: planned.append(m), 10)
        probe.wait_for(lambda: len(planned) > 5 and probe.joints)
        assert probe.commands == []
        assert probe.speed < 0.002
        request = GetParameters.Request(names=["instruction"])
        reply = probe.call("policy_node/get_parameters", request, GetParameters)
        assert reply.values[0].string_value == text


@pytest.mark.live
def test_the_simulation_never_starts_beside_another_robot(capfd):
    nodes = describe("ur5e_sim", {"policy": "sweep"})
    cell = replace(nodes, commands={"sim_node": nodes.commands.pop("sim_node")})
    with running(nodes), probing(nodes.isolated_domain) as probe:
        # The robot is there first, and the states are heard before the simulation could start.
        probe.node.create_publisher(JointState, "/joint_states", 10)
        probe.wait_for(lambda: probe.state)
        with running(cell) as processes:
            probe.wait_for(lambda: processes["sim_node"].poll() is not None)
        assert "it may be a real robot" in capfd.readouterr().err
        assert "running" not in probe.states


@pytest.mark.parametrize(
    ("node", "parameter", "message"),
    [
        ("policy_node", "sampling.history_skip:=5", "is 5, but the checkpoint's contract has 3"),
        ("policy_node", "checkpoint:=pik", "Did you mean 'pick'"),
        ("motion_node", "arm.max_velocty:=1.0", "Did you mean 'max_velocity'"),
    ],
)
def test_a_node_given_a_parameter_file_refuses_a_bad_setting(node, parameter, message):
    command = [sys.executable, "-m", f"vla_ros.nodes.{node}", "--ros-args"]
    command += ["--params-file", find_config("ur5e_sim"), "-p", parameter]
    command += [] if "checkpoint" in parameter else ["-p", "policy:=sweep"]
    done = subprocess.run(
        command, env=os.environ, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_node_refuses_the_simulations_config_outside_its_isolation():
    environment = {**os.environ, "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF", "ROS_DISTRO": ""}
    del environment["VLA_ROS_ISOLATED"]  # as in a shell of the user's own
    command = [sys.executable, "-m", "vla_ros.nodes.motion_node"]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 2
    assert "The config is for the simulation" in done.stderr


@pytest.mark.live
def test_a_restarted_policy_node_takes_up_the_last_instruction():
    description = describe(
        "ur5e_sim", {"policy": "sweep", "instruction": "", "simulation.episodes": 0}
    )
    policy_alone = replace(
        description, commands={"policy_node": description.commands["policy_node"]}
    )
    with running(description) as processes, probing(description.isolated_domain) as probe:
        probe.wait_for_state("idle: no instruction yet")
        probe.publisher(String, names.INSTRUCTION, listeners=2).publish(String(data="take the red"))
        probe.wait_for(lambda: probe.state == "idle")
        processes["policy_node"].kill()
        probe.wait_for_state("no heartbeat")
        with running(policy_alone):
            probe.wait_for(lambda: probe.state == "idle")
        assert probe.commands == []
