"""The real nodes on a simulated cell that is only a robot, so the test is the operator."""

import signal
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.launching.description import describe
from vla_ros.launching.processes import any_finished, running
from vla_ros.sim.scene import evaluation_scene
from vla_ros.sim.tasks.pick import PICK

from support.freezing import freeze
from support.probe import probing

INSTRUCTION = PICK.instruction_for(evaluation_scene(0, 0))
# A request may have gone only to a killed node, which DDS lists for 20 s more.
_ANSWER_S = 3.0


class Rig:
    """The nodes, with a probe."""

    def __init__(self, description, stack):
        self._description, self._stack = description, stack
        self.processes, self.commands = {}, description.commands
        self.start_position, self._plans = None, []
        for name in description.commands:
            self.launch(name)
        self.probe = stack.enter_context(probing(description.isolated_domain))
        topic = names.COMMANDED_TRAJECTORY
        node = self.probe.node
        self._commanded = node.create_subscription(JointTrajectory, topic, lambda _: None, 1000)
        node.polled += (self._commanded,)
        self.probe.wait_for(lambda: self.probe.joints or any_finished(self.processes))

    @property
    def plans(self):
        """When each trajectory was commanded, and what it was, since `start_position`."""
        waiting = self.probe.node.waiting_in(self._commanded)
        self._plans += [(info["source_timestamp"], message) for message, info in waiting]
        return self._plans

    def launch(self, name):
        self.processes |= self._stack.enter_context(self.beside({name: self.commands[name]}))

    def beside(self, commands):
        """Return a context in which other processes run in the nodes' domain."""
        return running(replace(self._description, commands=commands))

    def signal(self, name, number):
        """Return the time at which the signal was sent."""
        if number == signal.SIGSTOP:
            return freeze(self.processes[name].pid)
        self.processes[name].send_signal(number)
        return time.time_ns()

    def ask(self, service):
        """Call one of motion_node's services until it agrees."""
        probe = self.probe
        client = probe.client(service)

        def agrees():
            answer, until_s = client.call_async(Trigger.Request()), time.monotonic() + _ANSWER_S
            probe.wait_for(lambda: answer.done() or time.monotonic() > until_s)
            if answer.done() and answer.result().success:
                return True
            probe.wait(0.2)
            return False

        probe.wait_for(agrees)
        probe.node.destroy_client(client)

    def catch_the_arm_moving(self):
        probe, seen = self.probe, len(self.plans)
        probe.wait_for(lambda: self.plans[seen:] and probe.moving)

    def start_from_home(self):
        for name, process in list(self.processes.items()):
            if process.poll() is not None:  # or one failed test would fail all that follow
                self.launch(name)
        self.ask(names.RESET)
        self.ask(names.HOME)
        self.probe.wait_for(lambda: self.probe.state.startswith(("idle", "fault")))
        self.ask(names.RESET)
        self.probe.wait_for(lambda: self.probe.speed < 0.002)
        self.plans.clear()
        self.start_position = self.probe.position
        self.ask(names.START)
        self.probe.wait_until_known_to("policy_node")
        self.catch_the_arm_moving()


@contextmanager
def rigged(config="ur5e_sim", **overrides):
    settings = {
        "policy": "sweep",
        "simulation.episodes": 0,
        "instruction": INSTRUCTION,
        **overrides,
    }
    description = describe(str(config), settings)
    with ExitStack() as stack:
        yield Rig(description, stack)
