"""Runs the pick task through `ros2 launch`, and watches it from outside."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from real_controller.outputs import TrajectoryRecord
from vla_ros import names
from vla_ros.launching.isolation import claim_domain
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.judging import EpisodeReport

LAUNCH_FILE = Path(__file__).parents[2] / "launch" / "grasp.launch.py"
_START_UP_S, _EPISODE_S = 180, 40


def launch_picks(episodes, controller="ros2_control", launch_file=(str(LAUNCH_FILE),), log=None):
    """Return the outcomes, motion's states, and the controller's output from start to end.

    This process must be isolated already, as the launched ones will be.
    """
    domain, outcomes, states = claim_domain(), [], []
    arguments = [f"controller:={controller}", f"episodes:={episodes}", f"domain_id:={domain}"]

    def on_report(message):
        outcomes.append(EpisodeReport.model_validate_json(message.data).outcome)

    with ExitStack() as stack:
        context, options = rclpy.Context(), SignalHandlerOptions.NO
        rclpy.init(args=[], context=context, domain_id=domain, signal_handler_options=options)
        stack.callback(rclpy.shutdown, context=context)
        node = PollingNode("onlooker", context=context, start_parameter_services=False)
        stack.callback(node.destroy_node)
        output = TrajectoryRecord(node)
        node.create_subscription(String, names.EPISODE, on_report, latched(10))
        node.create_subscription(String, names.STATE, lambda m: states.append(m.data), latched(100))
        command = ["ros2", "launch", *launch_file, *arguments]
        launch = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log or sys.__stderr__)
        )
        stack.callback(launch.send_signal, signal.SIGINT)
        deadline_s = time.monotonic() + _START_UP_S + episodes * _EPISODE_S
        while launch.poll() is None:
            assert time.monotonic() < deadline_s, f"gave up; the states were {states[-8:]}"
            time.sleep(0.1)
            node.poll(everything=True)
    return outcomes, states, output
