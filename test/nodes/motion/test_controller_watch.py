"""What motion_node learns of its controller from the ROS graph."""

import time
from contextlib import ExitStack

import rclpy
from rclpy.signals import SignalHandlerOptions
from trajectory_msgs.msg import JointTrajectory

from vla_ros.config import load_config
from vla_ros.launching.isolation import claim_domain
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.motion.controller_managers import ControllerManagers
from vla_ros.nodes.motion.controller_watch import ControllerWatch


def test_being_connected_to_an_onlooker_says_nothing_of_a_controller_that_comes_later():
    setup = load_config("ur5e_sim").robot[0]
    topic = setup.arm.command_topic
    with ExitStack() as stack:
        context, options = rclpy.Context(), SignalHandlerOptions.NO
        rclpy.init(
            args=[], context=context, domain_id=claim_domain(), signal_handler_options=options
        )
        stack.callback(rclpy.shutdown, context=context)

        def add_node(name):
            node = PollingNode(name, context=context, start_parameter_services=False)
            stack.callback(node.destroy_node)
            return node

        def look_once_it_listens(name):
            add_node(name).create_subscription(JointTrajectory, topic, lambda _: None, 1)
            deadline_s = time.monotonic() + 20
            while f"/{name}" not in {each.node for each in graph.subscribers(topic)}:
                assert time.monotonic() < deadline_s
                time.sleep(0.02)
            watch.look()
            return watch.report().unfit

        motion, matched = add_node("motion_node"), True
        graph = GraphReader(motion)
        watch = ControllerWatch(motion, setup, ControllerManagers(motion), print, lambda: matched)
        assert look_once_it_listens("plotter") is None
        matched = False
        assert "not connected yet" in look_once_it_listens(topic.split("/")[-2])
        matched = True
        watch.look()
        matched = False
        assert look_once_it_listens("second_plotter") is None
