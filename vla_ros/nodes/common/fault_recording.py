"""Keeps each node's last seconds, and writes them to a bag after a fault.

motion_node writes the bag and announces its name. policy_node then adds what only it reads: the
cameras and the other sensors. So a fault is recorded even if policy_node is dead.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.serialization import serialize_message
from std_msgs.msg import String

from vla_ros import names
from vla_ros.config import Config
from vla_ros.errors import VlaRosError
from vla_ros.messages import standard
from vla_ros.messages.inputs import Inputs, Reader, wrapped
from vla_ros.messages.standard import Message
from vla_ros.messages.status import offset_topic
from vla_ros.recordings.recorder import fault_bags
from vla_ros.recordings.recorder.ring import Ring
from vla_ros.timeline.joints import JointHistory

# The most memory that each node's last seconds may take.
_MOTION_BYTES = 32 << 20
_FRAME_BYTES = 256 << 20
# How long after the braking a bag goes on, to show the arm at rest.
_SETTLING_S = 0.25
# Each bag that waits to be written holds its messages in memory.
_MAX_WAITING = 2
# The writing thread sleeps after each batch of messages, so that the node's own gets the GIL.
_BATCH = 16
_PAUSE_S = 0.002
# How long policy_node waits for motion_node's bag to be whole, and how often it looks.
_PATIENCE_S = 10.0
_LOOK_PERIOD_S = 0.05
# How long a node that is ending waits for its last bag: less than a launch allows it.
_CLOSING_S = 3.0


class _Recorder:
    """Without a folder for fault bags, its methods do nothing.

    Attributes:
        right_of_way: While the node holds this, the writing thread waits.
    """

    def __init__(self, node: Node, config: Config, ring: Ring) -> None:
        simulated_time = bool(node.get_parameter("use_sim_time").value)
        self._folder = fault_bags.fault_folder(config, simulated_time)
        self._ring, self._log = ring, node.get_logger()
        self.right_of_way = threading.Lock()
        self._leaving = threading.Event()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="fault bags", daemon=True)
        if self._folder:
            self._thread.start()

    def tap(self, inputs: Inputs, topics: Iterable[str]) -> Inputs:
        """Return readers that also keep the messages on `topics`."""
        tapped = {topic: wrapped(inputs[topic], partial(self._keeping, topic)) for topic in topics}
        return {**inputs, **tapped} if self._folder else inputs

    def close(self) -> None:
        self._leaving.set()
        if self._folder:
            self._jobs.put(None)
            self._thread.join(_CLOSING_S)

    def _keeping(self, topic: str, kind: str, read: Reader) -> Reader:
        return partial(self._read, topic, kind, read)

    def _read(self, topic: str, kind: str, read: Reader, message: Any, arrival_ns: int) -> None:
        data = message if isinstance(message, bytes) else serialize_message(message)
        self._ring.add(topic, kind, arrival_ns, data)
        read(message, arrival_ns)

    def _submit(self, write: Callable[[Path, Iterator[Message]], None], name: str) -> bool:
        assert self._folder is not None
        if self._jobs.qsize() >= _MAX_WAITING:
            self._log.warning(f"{name} is skipped: earlier fault bags are still being written")
            return False
        self._jobs.put(partial(write, self._folder / name, self._paced(self._ring.snapshot())))
        return True

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception as error:  # no failure here may end the recording, or reach the arm
                why = str(error) if isinstance(error, VlaRosError) else f"{error!r}."
                self._log.warning(f"{why} Make room, or set motion.fault_dir to another folder.")
            del job  # or its messages would stay in memory until the next fault

    def _paced(self, messages: Iterator[Message]) -> Iterator[Message]:
        """Sleep often: a busy thread would take the GIL each time the node's thread lets go."""
        for count, message in enumerate(messages):
            if count % _BATCH == 0:
                self._leaving.wait(_PAUSE_S)
                with self.right_of_way:
                    pass
            yield message


class FaultRecorder(_Recorder):
    """motion_node's side. Nothing is written until the braking is over."""

    def __init__(self, node: Node, config: Config) -> None:
        lasting = [names.INSTRUCTION, names.STATE, *map(offset_topic, config.force_sensors)]
        super().__init__(node, config, Ring(_MOTION_BYTES, list(map(config.full_name, lasting))))
        self._full_name = config.full_name
        self._names = node.create_publisher(String, names.FAULT_BAG, 10)
        self._braking_s = config.motion.horizon_s + _SETTLING_S
        self._due: deque[tuple[float, str]] = deque()
        if config.instruction:
            given = standard.string(config.full_name(names.INSTRUCTION), 0, config.instruction)
            self._ring.presume(given.topic, given.type, given.data)

    def keep(self, message: Message) -> None:
        if self._folder:
            self._ring.add(
                self._full_name(message.topic), message.type, message.time_ns, message.data
            )

    def on_fault(self) -> None:
        """Faults in quick succession are in one another's bags, so not each needs its own."""
        if self._folder and len(self._due) < _MAX_WAITING:
            self._due.append((time.monotonic() + self._braking_s, fault_bags.new_name()))

    def advance(self, leaving: bool = False) -> None:
        while self._due and (leaving or time.monotonic() >= self._due[0][0]):
            _, name = self._due.popleft()
            if self._submit(self._write, name):
                self._names.publish(String(data=name))

    def close(self) -> None:
        self.advance(leaving=True)
        super().close()

    def _write(self, bag: Path, messages: Iterator[Message]) -> None:
        fault_bags.write(bag, messages)
        self._log.warning(f"The seconds around the fault are in {bag}")


class FaultFrames(_Recorder):
    """policy_node's side."""

    def __init__(self, node: Node, config: Config) -> None:
        super().__init__(node, config, Ring(_FRAME_BYTES))
        if self._folder:
            node.create_subscription(String, names.FAULT_BAG, self._on_name, 10)
        arm_joints = [name for arm in config.arms for name in arm.joints]
        read_by_motion = JointHistory(config, arm_joints, 0).topics
        read_by_motion += [force.topic for force in config.forces]
        self._in_motions_bag = set(read_by_motion)

    def tap(self, inputs: Inputs, topics: Iterable[str]) -> Inputs:
        return super().tap(inputs, [t for t in topics if t not in self._in_motions_bag])

    def _on_name(self, message: String) -> None:
        if fault_bags.is_name(message.data):
            self._submit(partial(self._add, time.monotonic() + _PATIENCE_S), message.data)

    def _add(self, until_s: float, bag: Path, frames: Iterator[Message]) -> None:
        if (first := next(frames, None)) is None:
            return
        frames = chain([first], frames)
        while not fault_bags.is_whole(bag) and time.monotonic() < until_s:
            if self._leaving.is_set():
                until_s = min(until_s, time.monotonic() + _CLOSING_S / 2)
            time.sleep(_LOOK_PERIOD_S)
        if fault_bags.is_whole(bag):
            fault_bags.add(bag, frames, self._paced)
            self._log.info(f"The camera frames have been added to {bag}")
        else:  # motion_node is on another machine, or has not got to writing its bag
            bag = bag.with_name(fault_bags.new_name())
            fault_bags.write(bag, frames)
            self._log.warning(f"The camera frames alone are in {bag}")
