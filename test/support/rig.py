"""The real nodes on a simulated cell that is only a robot, so the test is the operator."""

import fcntl
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.launching.description import describe
from vla_ros.launching.processes import any_finished, running
from vla_ros.sim.scene import evaluation_scene
from vla_ros.sim.tasks.pick import PICK

from support.freezing import freeze
from support.probe import probing

INSTRUCTION = PICK.instruction_for(evaluation_scene(0, 0))
SHORT_LEASE = Path(__file__).with_name("short_lease.xml")


@contextmanager
def killed(process):
    """Kill a node, and keep its shared-memory ports from the node that replaces it.

    On a killed participant's port, Fast DDS now and then never hears one of the survivors.
    """
    with ExitStack() as stack:
        ports = []
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if link.readlink().match("/dev/shm/fast*_port*_el"):
                    ports.append(stack.enter_context(link.open()))
        signal_ns = freeze(process.pid)
        process.kill()
        process.wait()
        for port in ports:
            fcntl.flock(port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield signal_ns


class Rig:
    """The nodes, with a probe."""

    def __init__(self, description, stack):
        self._description, self._stack = description, stack
        self.processes = {}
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
        one = replace(self._description, commands={name: self._description.commands[name]})
        self.processes |= self._stack.enter_context(running(one))

    def signal(self, name, number):
        """Return the time at which the signal was sent."""
        if number == signal.SIGKILL:
            return self._stack.enter_context(killed(self.processes[name]))
        if number == signal.SIGSTOP:
            return freeze(self.processes[name].pid)
        self.processes[name].send_signal(number)
        return time.time_ns()

    def ask(self, service):
        """Call one of motion_node's services until it agrees."""
        probe = self.probe
        # Until its lease ends, a killed motion_node would pass for a server that is ready.
        probe.wait_until_known_to("motion_node")
        probe.wait_for(lambda: probe.node.count_publishers(names.STATE) == 1)
        probe.wait_for(lambda: probe.call(service).success)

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
def rigged(config="ur5e_sim", dds_profile=None, **overrides):
    settings = {
        "policy": "sweep",
        "simulation.episodes": 0,
        "instruction": INSTRUCTION,
        **overrides,
    }
    description = describe(str(config), settings)
    if dds_profile:
        for name in ("FASTDDS", "FASTRTPS"):
            description.environment[f"{name}_DEFAULT_PROFILES_FILE"] = str(dds_profile)
    with ExitStack() as stack:
        yield Rig(description, stack)
