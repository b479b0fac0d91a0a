"""player_node: a bag's sensor topics and clock, where there is no `ros2 bag play`."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from vla_ros import names
from vla_ros.launching.replay import CLOCK_HZ, PAUSE, PLAYER, RESUME
from vla_ros.names import CLOCK
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.runtime import Stopped
from vla_ros.nodes.common.subscriptions import message_class
from vla_ros.nodes.replay.checks import (
    listen_for_robot,
    playable_topics,
    refuse_drivers,
    show_warnings,
)
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.recorded_robot import use_robots_clock

_TICK_NS = 1_000_000_000 // CLOCK_HZ
# Further behind than this, the bag slows down: a burst would only starve the other nodes.
_MAX_LAG_S = 0.05
# How often the services and the space bar are looked at.
_SERVING_PERIOD_S = 0.05
# For the last messages to arrive, and their chunk to come out.
_CLOSING_S = 0.5


class PlayerNode(Node):
    """Publishes the config's inputs, and the bag's instructions unless `instruction` is given.

    A `supervised` player's bag and domain have been checked, and it waits to be resumed.
    """

    def __init__(self, bag: Bag, supervised: bool) -> None:
        super().__init__(PLAYER, automatically_declare_parameters_from_overrides=True)
        instructed = self.has_parameter("instruction")
        self._config = read_config(self)
        use_robots_clock(bag, self._config)
        self._bag, self._paused, self._begun = bag, supervised, not supervised
        self._outputs = {
            topic: self.create_publisher(message_class(kind), topic, 100)
            for topic, kind in playable_topics(self._config, bag).items()
            if not (instructed and topic == self._config.full_name(names.INSTRUCTION))
        }
        if not supervised:
            show_warnings(bag.warnings)
            listen_for_robot(self, self._config, players=1)
        self._clock_output = self.create_publisher(Clock, CLOCK, qos_profile_sensor_data)
        self._time = Clock()
        self.create_service(Trigger, PAUSE.lstrip("/"), partial(self._serve, True))
        self.create_service(Trigger, RESUME.lstrip("/"), partial(self._serve, False))

    def play(self, loop: bool, stopped: Stopped, toggled: Callable[[], bool]) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        ticks = self._ticks(loop)
        self._set_clock(self._bag.start_ns)
        due_s = serve_at_s = time.monotonic()
        while not stopped():
            if self._paused or due_s >= serve_at_s:
                serve_at_s = due_s + _SERVING_PERIOD_S
                executor.spin_once(timeout_sec=_SERVING_PERIOD_S if self._paused else 0)
                refuse_drivers(self, self._config, players=1)
                # The key must not begin a bag that is waiting for the model.
                if toggled() and self._begun:
                    self._pause(not self._paused)
            if self._paused:
                self._clock_output.publish(self._time)  # for nodes that join now
            elif next(ticks, "ended") == "ended":
                time.sleep(_CLOSING_S)
                return
            due_s = max(due_s, time.monotonic() - _MAX_LAG_S) + _TICK_NS / 1e9
            time.sleep(max(due_s - time.monotonic(), 0))

    def _ticks(self, loop: bool) -> Iterator[None]:
        """Each step moves the clock, and then publishes what was recorded up to that time."""
        while True:
            now_ns, known = self._bag.start_ns, len(self._bag.warnings)
            self._set_clock(now_ns)
            for message in self._bag.messages(self._outputs):
                while message.time_ns > now_ns:
                    yield
                    now_ns += _TICK_NS
                    self._set_clock(now_ns)
                self._outputs[message.topic].publish(message.data)
            show_warnings(self._bag.warnings[known:])  # damage that only reading brings to light
            yield
            if not loop:
                return

    def _set_clock(self, now_ns: int) -> None:
        self._time.clock.sec, self._time.clock.nanosec = divmod(now_ns, 1_000_000_000)
        self._clock_output.publish(self._time)

    def _pause(self, paused: bool) -> None:
        if paused != self._paused:
            self.get_logger().info("Paused" if paused else "Playing")
        self._paused, self._begun = paused, self._begun or not paused

    def _serve(
        self, paused: bool, _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self._pause(paused)
        response.success, response.message = True, "paused" if paused else "playing"
        return response
