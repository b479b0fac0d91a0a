"""The live examination, over real DDS."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import WrenchStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64, Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor import report
from vla_ros.doctor.examination import Examination
from vla_ros.launching.description import describe
from vla_ros.launching.fastdds import IMAGE_BUFFER_BYTES, largest_buffer
from vla_ros.launching.isolation import claim_domain
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.robot_description import wait_for_robot_description
from vla_ros.nodes.common.runtime import latched, ros_context
from vla_ros.nodes.doctor import live_probe
from vla_ros.sim.robot import ARM_COMMAND, GRIPPER_COMMAND

from support.camera_driver import camera_driver
from support.examined import PICTURE
from support.probe import PATIENCE_S
from support.streams import make_config

pytestmark = pytest.mark.live

NO_MODEL = Finding("checkpoint", "None.", note=True)
INPUTS = ("/lead", "/side", "/joints", "/force")
# In a process of its own, because Fast DDS takes its settings once. Prints how many of 60 are lost.
IMAGES_LOST = """
import sys, rclpy
from sensor_msgs.msg import Image
from vla_ros.launching import fastdds
from vla_ros.nodes.common.runtime import ros_context

if sys.argv[1:]:
    fastdds.largest_buffer = lambda _="r": 212992
with ros_context([]):
    node, numbers = rclpy.create_node("viewer"), []
    qos = rclpy.qos.QoSProfile(depth=60, reliability=rclpy.qos.ReliabilityPolicy.BEST_EFFORT)
    keep = lambda image: numbers.append(int(image.header.frame_id))
    node.create_subscription(Image, "/lead", keep, qos)
    while len(numbers) < 60:
        rclpy.spin_once(node)
    print(numbers[-1] - numbers[0] + 1 - len(numbers))
"""


def examine(config, policy=NO_MODEL, published=(), subscribed=(), heard=()):
    """Begin once the topics' publishers and subscribers are found, and the inputs `heard`."""
    exam = Examination(config, None if policy is NO_MODEL else policy.contract)
    with ros_context(arguments=[]):
        node = live_probe.LiveProbe(exam)

        def discovered():
            return (
                all(map(node.count_publishers, published))
                and all(map(node.count_subscribers, subscribed))
                and {topic for topic, feed in node._inputs.items() if feed.heard} >= set(heard)
            )

        node._serve(PATIENCE_S, lambda _: None, discovered)
        assert discovered()
        around = node.examine(1.2)
        node.destroy_node()
    return report.diagnose(exam, policy, around)


def untimed(result):
    """A loaded machine does make gaps and delays, and doctor is right to say so."""
    timed = ("rate", "clock", "loss")
    return [f for f in result.findings if f.check not in timed and f is not NO_MODEL]


@contextmanager
def robot():
    """Publishes `make_config`'s inputs. The wrench is best-effort, as Franka's is."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("controller", context=context)
    cameras = [node.create_publisher(Image, topic, 10) for topic in ("/lead", "/side")]
    joints = node.create_publisher(JointState, "/joints", 10)
    force = node.create_publisher(WrenchStamped, "/force", qos_profile_sensor_data)

    def publish():
        now_ns = time.time_ns()
        for camera in cameras:
            camera.publish(standard.rgb_image("", now_ns, "", PICTURE).data)
        joints.publish(standard.joint_state("", now_ns, "gba", [0, 0.2, 0.1]).data)
        force.publish(standard.wrench("", now_ns, "", [np.sin(now_ns), 0, 0, 0, 0, 0]).data)

    node.create_timer(0.02, publish)
    executor, done = SingleThreadedExecutor(context=context), threading.Event()
    executor.add_node(node)

    def spin():
        while not done.is_set():
            executor.spin_once(timeout_sec=0.05)

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield node
    finally:
        done.set()
        thread.join()
        node.destroy_node()
        rclpy.shutdown(context=context)


def test_the_running_simulated_cell_has_no_problem(shipped_policy, monkeypatch):
    monkeypatch.setattr(live_probe, "PATIENCE_S", PATIENCE_S)
    cell = describe("ur5e_sim", {"simulation.episodes": 0}, os.environ["ROS_DOMAIN_ID"])
    with running(replace(cell, commands={"sim_node": cell.commands["sim_node"]})):
        result = examine(load_config(), shipped_policy, subscribed=[ARM_COMMAND, GRIPPER_COMMAND])
    assert [f for f in untimed(result) if "runs out" not in f.text and not f.note] == []
    assert len(result.streams) == 4
    assert result.images["wrist"].shape == (2, 96, 96, 3)


def test_a_qos_mismatch_is_named_where_the_nodes_cannot_adapt_and_nothing_is_commanded():
    with robot() as node:
        senders = []
        node.declare_parameter("open_loop_control", False)
        node.declare_parameter("joints", ["b", "a"])
        node.create_subscription(JointTrajectory, "/command", senders.append, 10)
        node.create_subscription(Float64MultiArray, "/grip", senders.append, latched())
        node.create_publisher(String, names.INSTRUCTION, qos_profile_sensor_data)
        node.create_timer(
            0.05, lambda: senders.extend(node.get_publishers_info_by_topic("/command"))
        )
        result = examine(
            make_config(),
            published=[names.INSTRUCTION],
            subscribed=["/command", "/grip"],
            heard=INPUTS,
        )
    instruction, restarts, gripper = map(str, untimed(result))
    assert instruction.startswith("/controller publishes /vla/instruction with a QoS that")
    assert instruction.endswith("Make that publisher reliable.")
    assert "from the measured state" in restarts
    assert "Set 'open_loop_control: true'" in restarts
    assert "listens on /grip with a QoS that motion_node does not offer" in gripper
    assert "transient local" in gripper
    assert "/force" in [stream["topic"] for stream in result.streams]
    assert senders == []


@pytest.mark.parametrize("active", [True, False])
def test_an_inactive_controller_and_a_paused_robot_are_told_from_working_ones(active):
    config = make_config(**{"arm.command_topic": "/jtc/go", "arm.speed_scaling_topic": "/speed"})
    with robot() as node:
        node.declare_parameter("interpolate_from_desired_state", True)
        node.create_subscription(JointTrajectory, "/jtc/go", lambda _: None, 10)
        node.create_subscription(Float64MultiArray, "/grip", lambda _: None, 10)
        speeds = node.create_publisher(Float64, "/speed", 10)
        # Only its name counts. The real one's type is of control_msgs, which the wheels lack.
        states = node.create_publisher(String, "/jtc/controller_state", 10)
        node.create_timer(0.02, lambda: speeds.publish(Float64(data=100.0 * active)))
        node.create_timer(0.02, lambda: active and states.publish(String()))
        result = examine(
            config, published=[states.topic], subscribed=["/jtc/go", "/grip"], heard=INPUTS
        )
    assert [finding.text for finding in untimed(result)] == [
        "The controller on /jtc/go is not active, so it would drop every command.",
        "/speed is 0%: the robot is paused or stopped.",
    ] * (not active)


def test_a_silent_domain_is_one_problem(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", domain := str(claim_domain()))
    monkeypatch.setattr(live_probe, "PATIENCE_S", 0.1)
    (finding,) = untimed(examine(make_config()))
    assert finding.text == f"Nothing is published in ROS domain {domain}."


@pytest.mark.parametrize("small_sockets", [False, True])
def test_a_best_effort_cameras_images_arrive(small_sockets):
    """With the driver on its defaults, or with the shipped profile where sockets are small."""
    if "fastrtps" not in rclpy.get_rmw_implementation_identifier():
        pytest.skip("the middleware is not Fast DDS")
    if not small_sockets and largest_buffer() < IMAGE_BUFFER_BYTES:
        pytest.skip("net.core.rmem_max is too small for an image")
    command = [sys.executable, "-c", IMAGES_LOST, *["small"] * small_sockets]
    with camera_driver(640, 480, with_profile=small_sockets):
        lost = subprocess.check_output(command, timeout=PATIENCE_S)
    assert int(lost.split()[-1]) <= 3


def test_policy_node_passes_over_a_grippers_urdf_for_the_arms():
    with robot() as node, ros_context(arguments=[]):
        hand, arm = (node.create_publisher(String, "robot_description", latched()) for _ in "12")
        hand.publish(String(data="a knuckle"))
        listener = PollingNode("listener")
        node.create_timer(
            0.1, lambda: node.count_subscribers(arm.topic) and arm.publish(String(data="an elbow"))
        )
        assert wait_for_robot_description(listener, "elbow") == "an elbow"
        listener.destroy_node()
