"""Publishes a node's figures on /diagnostics."""

from collections.abc import Iterable, Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from vla_ros import names
from vla_ros.timeline.series import StreamReport

PERIOD_S = 1.0


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)

    def publish(
        self, problem: str, figures: Mapping[str, float], streams: Iterable[StreamReport]
    ) -> None:
        """Send one status for the node, and one for each of its streams."""
        array = DiagnosticArray(status=[self._status("status", problem, figures)])
        array.header.stamp = self._node.get_clock().now().to_msg()
        for stream in streams:
            values = {
                "rate_hz": stream.rate_hz,
                "received": stream.received,
                "dropped": stream.dropped,
            }
            if stream.age_s is not None:
                values["age_s"] = stream.age_s
            array.status.append(self._status(stream.name, stream.problem, values))
        self._publisher.publish(array)

    def _status(self, name: str, problem: str, figures: Mapping[str, float]) -> DiagnosticStatus:
        return DiagnosticStatus(
            level=DiagnosticStatus.WARN if problem else DiagnosticStatus.OK,
            name=f"{self._node.get_name()}: {name}",
            message=problem or "ok",
            values=[
                KeyValue(key=key, value=str(round(value, 4))) for key, value in figures.items()
            ],
        )
