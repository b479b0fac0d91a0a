"""Stages episodes in the simulated cell, through the same topics and services as an operator."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import count
from typing import Any

from rclpy.client import Client
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from vla_ros import names
from vla_ros.config import Config, to_ns
from vla_ros.errors import VlaRosError
from vla_ros.motion.interlocks import SUSPENDED
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.judging import SETTLE_NS, EpisodeReport
from vla_ros.sim.robot import FRAME_PERIOD_NS, Robot
from vla_ros.sim.scene import Scene
from vla_ros.sim.tasks import TASKS, stage, unnamed_targets

# Between two requests to start, so that the nodes have the time to get ready.
_RETRY_NS = 200_000_000
# A stop may wait this long for the plan before it to be confirmed.
_LAST_STOP_NS = 150_000_000
# A request that has no reply by then is taken to be lost.
_REPLY_NS = 2_000_000_000
# With a set number of episodes nobody is watching, so a start refused for this long is an error.
_GIVE_UP_NS = 10_000_000_000


class EpisodeManager:
    """Each step of `play` must follow one control cycle of the robot.

    `lay_out` resets the robot to a scene, over as many cycles as it needs.
    """

    def __init__(
        self, node: Node, robot: Robot, config: Config, lay_out: Callable[[Scene], Iterator[None]]
    ) -> None:
        self._lay_out = lay_out
        self._node, self._robot, self._config = node, robot, config
        self._endless = config.simulation.episodes is None
        self._state = ""
        self._awaited_topics = {names.HEARTBEAT, *([names.PLAN] if config.planner else [])}
        self._instructions = node.create_publisher(String, names.INSTRUCTION, 10)
        self._outcomes = node.create_publisher(String, names.OUTCOME, 10)
        self._reports = node.create_publisher(String, names.EPISODE, latched(10))
        self._start = node.create_client(Trigger, names.START)
        self._reset = node.create_client(Trigger, names.RESET)
        self._tare = node.create_client(Trigger, names.TARE)
        self._stop = node.create_client(Trigger, names.STOP)
        node.create_subscription(String, names.STATE, self._on_state, latched())
        for topic in self._awaited_topics:
            node.create_subscription(String, topic, partial(self._on_heard, topic), 1, raw=True)

    def play(self) -> Iterator[None]:
        settings = self._config.simulation
        for warning in unnamed_targets(self._config):
            self._node.get_logger().warning(warning)
        for number in count() if settings.episodes is None else range(settings.episodes):
            scene, instruction = stage(self._config, number)
            yield from self._lay_out(scene)
            self._instructions.publish(String(data=instruction))
            yield from self._wait(SETTLE_NS)
            yield from self._call(self._tare)  # each scene's sensor has a bias of its own
            yield from self._begin(instruction)
            yield from self._judge(number, instruction)
            # A person's stop, and a fault, stand until that person starts the arm again.
            while self._endless and not self._state.startswith(("running", "holding")):
                yield
            while not (yield from self._call(self._stop if self._endless else self._reset)).success:
                yield
            # Until its last braking command has run out, motion would pull a reset arm back.
            yield from self._wait(_LAST_STOP_NS + to_ns(self._config.motion.horizon_s))
            while self._state == "stopping":
                yield

    def _on_state(self, message: String) -> None:
        self._state = message.data
        # Nobody is there to reset it, and the arm must not go on by itself.
        if not self._endless and self._state == f"fault: {SUSPENDED}":
            raise VlaRosError("the episodes were suspended, which stopped the arm. Run them again.")

    def _on_heard(self, topic: str, _: bytes) -> None:
        self._awaited_topics.discard(topic)

    def _begin(self, instruction: str) -> Iterator[None]:
        planner = self._config.planner
        patience_ns = _GIVE_UP_NS + to_ns(planner.expires_s if planner else 0)
        deadline_ns = self._robot.now_ns + patience_ns
        while True:
            self._instructions.publish(String(data=instruction))
            response = yield from self._call(self._start)
            if response.success:
                self._state = response.message
                return
            if self._awaited_topics:  # a model may take minutes to download and load
                deadline_ns = self._robot.now_ns + patience_ns
            if self._robot.now_ns > deadline_ns and not self._endless:
                raise VlaRosError(f"the arm cannot start: {response.message}.")
            yield from self._wait(_RETRY_NS)

    def _judge(self, number: int, instruction: str) -> Iterator[None]:
        robot = self._robot
        judge, start_ns = TASKS[robot.cell.scene.task].judge(robot, instruction), robot.now_ns
        poses: list[list[float]] = []
        while not (outcome := judge.verdict(self._state.partition("fault: ")[2])):
            if robot.now_ns - start_ns >= len(poses) * FRAME_PERIOD_NS:
                poses.append(robot.cell.data.qpos.round(4).tolist())
            yield
        self._outcomes.publish(String(data=f"{outcome.result}: {outcome.detail}"))
        report = EpisodeReport(number=number, outcome=outcome, start_ns=start_ns, poses=poses)
        self._reports.publish(String(data=report.model_dump_json()))
        self._node.get_logger().info(f"Episode {number + 1} {outcome}")

    def _call(self, client: Client) -> Generator[None, None, Any]:
        # motion_node discovers the clients before the state's subscription, and can then reply.
        if self._state and client.service_is_ready():
            future = client.call_async(Trigger.Request())
            deadline_ns = self._robot.now_ns + _REPLY_NS
            while not future.done() and self._robot.now_ns < deadline_ns:
                yield
            if future.done():
                return future.result()
            client.remove_pending_request(future)
        return Trigger.Response(success=False, message="motion_node does not answer")

    def _wait(self, duration_ns: int) -> Iterator[None]:
        end_ns = self._robot.now_ns + duration_ns
        while self._robot.now_ns < end_ns:
            yield
