"""Publishes a node's figures on /diagnostics."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from vla_ros import names
from vla_ros.timeline.series import StreamReport

# As is usual for /diagnostics.
PERIOD_S = 1.0
_STREAM_FIGURES = ("rate_hz", "received", "dropped", "lost_share", "age_s", "stamp_delay_s")


class Diagnostics:
    """All robots share /diagnostics. So in a namespace, each status begins with the full name."""

    def __init__(self, node: Node) -> None:
        self._node, self._namespace = node, node.get_namespace()
        at_root = self._namespace == "/"
        self._node_name = node.get_name() if at_root else node.get_fully_qualified_name()
        self._publisher = node.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)

    def publish(
        self,
        problem: str,
        figures: Mapping[str, float],
        streams: Iterable[StreamReport],
        fault: bool = False,
        warnings: Mapping[str, str] | None = None,
    ) -> None:
        """Send one status for the node, and one for each of its streams.

        A `fault` and a stream that cannot be used are errors. `warnings` are by stream name.
        """
        array = DiagnosticArray(status=[self._status("status", problem, fault, figures)])
        array.header.stamp = self._node.get_clock().now().to_msg()
        for stream in streams:
            values = {k: v for k in _STREAM_FIGURES if (v := getattr(stream, k)) is not None}
            words = stream.problem or (warnings or {}).get(stream.name, "")
            array.status.append(self._status(stream.name, words, bool(stream.problem), values))
        self._publisher.publish(array)

    @contextmanager
    def warming(self, what: str) -> Iterator[None]:
        """Go on reporting, from a thread, while a callback keeps the node's timers from it."""
        done, started_s = threading.Event(), time.monotonic()

        def report() -> None:
            while not done.wait(PERIOD_S):
                self.publish(f"warming: {what}", {"warming_s": time.monotonic() - started_s}, [])

        thread = threading.Thread(target=report, name="warming", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _status(
        self, name: str, problem: str, error: bool, figures: Mapping[str, float]
    ) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if problem else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if error else level,
            name=f"{self._node_name}: {name}",
            hardware_id=self._namespace.lstrip("/"),
            message=problem or "ok",
            values=[
                KeyValue(key=key, value=str(round(value, 4))) for key, value in figures.items()
            ],
        )
