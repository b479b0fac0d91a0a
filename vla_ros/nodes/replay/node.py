"""replay_node: the operator of a replay, whichever player there is.

It lets the player begin once the nodes are ready, starts motion in each pass, and sums up.
"""

import time
from collections.abc import Generator, Iterator
from importlib import import_module
from typing import Any

from rclpy.client import Client
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.launching.description import PLANNER
from vla_ros.messages.inputs import input_types, nanoseconds
from vla_ros.names import CLOCK
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import every_real, latched
from vla_ros.nodes.replay.checks import refuse_drivers
from vla_ros.timeline.force import TARE_NS

# How often the operator looks at the nodes and the bag's clock.
_STEP_S = 0.02
# A node subscribes to its topics one by one, and the player must discover each subscription too.
_SETTLE_S = 1.0
# A request that has no reply by then is taken to be lost.
_REPLY_S = 2.0


class ReplayNode(PollingNode):
    """Runs on the wall clock, because the bag's stands still until this node resumes it."""

    def __init__(self, resume_service: str) -> None:
        super().__init__("replay_node", automatically_declare_parameters_from_overrides=True)
        self.config = read_config(self)
        self._bag_ns: int | None = None
        self._pass_began_ns = self._played_ns = 0
        self._passes = self._started_pass = self._chunks = self._holds = 0
        self._faults: list[str] = []
        self._state = self._refusal = ""
        self._policy_heard = False

        self.create_subscription(JointTrajectory, names.ACTION_CHUNK, self._on_chunk, 100, raw=True)
        self._start = self.create_client(Trigger, names.START)
        self._reset = self.create_client(Trigger, names.RESET)
        # A node discovers our readers in the order in which they are made. So a state shows that
        # motion_node can reply, and a heartbeat that policy_node's first chunk will be counted.
        self.create_subscription(String, names.STATE, self._on_state, latched(100))
        self.create_subscription(String, names.HEARTBEAT, self._on_heartbeat, 1, raw=True)
        self._script = self._operate(resume_service)
        every_real(self, _STEP_S, self._step)

    def summary(self) -> str | None:
        """Return one line on what happened, or None if nothing was played."""
        if not self._played_ns:
            return None
        passes = f" in {self._passes} passes" if self._passes > 1 else ""
        text = f"Replayed {self._played_ns / 1e9:.1f} s{passes}: action chunks {self._chunks}"
        if not self._started_pass:
            return f"{text}; motion never started: {self._refusal or 'the bag was over too soon'}."
        last = f" (the last: {self._faults[-1]})" if self._faults else ""
        return f"{text}, holds {self._holds}, faults {len(self._faults)}{last}."

    def _step(self) -> None:
        refuse_drivers(self, self.config, players=1)
        self.poll()
        next(self._script)

    def _on_clock(self, message: Clock) -> None:
        before_ns, self._bag_ns = self._bag_ns, nanoseconds(message.clock)
        if before_ns is None or self._bag_ns < before_ns:
            self._passes += 1
            self._pass_began_ns = self._bag_ns
        else:
            self._played_ns += self._bag_ns - before_ns

    def _on_state(self, message: String) -> None:
        state, _, reason = message.data.partition(": ")
        if state == "fault":
            self._faults.append(reason)
        elif state == "holding" and self._state != "holding":
            # Motion also holds whenever the bag starts again, which says nothing about the bag.
            self.poll()
            self._holds += self._started_pass == self._passes
        self._state = state

    def _on_chunk(self, _: bytes) -> None:
        self._chunks += 1

    def _on_heartbeat(self, _: bytes) -> None:
        self._policy_heard = True

    def _operate(self, resume_service: str) -> Iterator[None]:
        resume = yield from self._find(resume_service)
        # Made after that client, so that a time shows that the player can reply.
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.polled = (self.create_subscription(Clock, CLOCK, self._on_clock, newest),)
        yield from self._await_nodes()
        while not (self._state and self._policy_heard):
            yield
        while (yield from self._call(resume)) is None and not self._played_ns:
            yield
        while True:
            number = self._passes
            yield from self._start_motion(number)
            # A fault, or a person's stop, stands for the rest of the pass.
            while self._passes == number:
                yield
            while (yield from self._call(self._reset)) is None:
                yield

    def _find(self, service: str) -> Generator[None, None, Client]:
        """Wait for the player's service, and take its type from the graph."""
        while not (types := GraphReader(self).services().get(service)):
            yield
        package, _, name = types[0].split("/")
        return self.create_client(getattr(import_module(f"{package}.srv"), name), service)

    def _await_nodes(self) -> Iterator[None]:
        """Wait for their subscriptions. One with a model has none until that is loaded."""
        wanted = ["policy_node", "motion_node", *([PLANNER] if self.config.planner else [])]
        nodes = set(map(self.config.full_name, wanted))
        seen: set[tuple[str, str]] = set()
        changed_s = time.monotonic()
        while True:
            now = {
                (subscriber.node, topic)
                for topic in input_types(self.config)
                for subscriber in GraphReader(self).subscribers(topic)
                if subscriber.node in nodes
            }
            if now != seen or self._bag_ns is None:
                seen, changed_s = now, time.monotonic()
            if {node for node, _ in seen} == nodes and time.monotonic() > changed_s + _SETTLE_S:
                return
            yield

    def _start_motion(self, number: int) -> Iterator[None]:
        while self._passes == number:
            yield
            if self._bag_ns is None or self._bag_ns < self._pass_began_ns + TARE_NS:
                continue  # a start takes this much force for its tare
            if (response := (yield from self._call(self._start))) is None:
                continue
            if response.success:
                self._started_pass = number
                return
            self._refusal = response.message

    def _call(self, client: Client) -> Generator[None, None, Any]:
        """Return the response, or None if there is none in time."""
        if not client.service_is_ready():
            return None
        reply = client.call_async(client.srv_type.Request())
        give_up_s = time.monotonic() + _REPLY_S
        while not reply.done():
            if time.monotonic() > give_up_s:
                client.remove_pending_request(reply)
                return None
            yield
        return reply.result()
