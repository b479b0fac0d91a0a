"""Runs the wipe task on ros2_control's own controllers, and watches it from outside."""

import time
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from vla_ros import names
from vla_ros.launching.description import STIFF, describe
from vla_ros.launching.processes import any_finished, running
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.judging import EpisodeReport

_START_UP_S, _EPISODE_S = 180, 120
LAYOUTS_SEED = 1000


class Onlooker(PollingNode):
    """Keeps each episode's outcome, and each of motion's states."""

    def __init__(self, context, processes):
        super().__init__("onlooker", context=context, start_parameter_services=False)
        self.outcomes, self.states, self._processes = [], [], processes
        self.create_subscription(String, names.EPISODE, self._on_report, latched(10))
        self.create_subscription(String, names.STATE, self._on_state, latched(100))

    def outcomes_to_the_end(self, episodes):
        self.wait_for(lambda: len(self.outcomes) == episodes, _START_UP_S + episodes * _EPISODE_S)
        return self.outcomes

    def wait_for(self, condition, timeout_s=_START_UP_S):
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            ended = any_finished(self._processes) or time.monotonic() > deadline_s
            time.sleep(0.1)
            self.poll(everything=True)
            assert condition() or not ended, f"gave up; the states were {self.states[-8:]}"

    def _on_report(self, message):
        self.outcomes.append(EpisodeReport.model_validate_json(message.data).outcome)

    def _on_state(self, message):
        self.states.append(message.data)


@contextmanager
def wiping(episodes, stiff=False, real_time_factor=0.5):
    """Yield an `Onlooker`. This process must be isolated already, as the started ones will be."""
    overrides = {
        "use_sim_time": True,
        "simulation.task": "wipe",
        "simulation.controller": "ros2_control",
        "simulation.episodes": episodes,
        "simulation.seed": LAYOUTS_SEED,
        "simulation.real_time_factor": real_time_factor,
        **(STIFF if stiff else {}),
    }
    description = describe("ur5e_sim", overrides, log_level="error")
    with ExitStack() as stack:
        processes = stack.enter_context(running(description))
        context, domain = rclpy.Context(), description.isolated_domain
        options = SignalHandlerOptions.NO
        rclpy.init(args=[], context=context, domain_id=domain, signal_handler_options=options)
        stack.callback(rclpy.shutdown, context=context)
        onlooker = Onlooker(context, processes)
        stack.callback(onlooker.destroy_node)
        yield onlooker
