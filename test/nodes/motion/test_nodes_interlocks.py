"""What keeps motion_node, as a process, from moving a real arm."""

import sys
from contextlib import contextmanager

import pytest
from rclpy.clock import ClockType
from std_msgs.msg import Bool

from vla_ros import names
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.processes import running
from vla_ros.nodes.common.runtime import every, latched

from support.probe import probing
from support.stand_in import Cell

pytestmark = pytest.mark.live


@contextmanager
def motion_node():
    command = node_command(sys.executable, "motion_node", [], {"config": "so101"})
    with running(Description({"motion_node": command}, node_environment(), None)):
        yield


def test_a_latched_halt_and_a_second_node_each_forbid_motion():
    with probing(None) as probe:
        Cell(probe.node, "so101")
        halt = probe.node.create_publisher(Bool, names.HALT, latched())
        halt.publish(Bool(data=True))
        with motion_node():
            probe.wait_for_state("fault: halted")
            probe.wait(1.6)
            assert probe.call(names.RESET).success
            assert not probe.call(names.HOME).success
            halt.publish(Bool(data=False))
            probe.wait_for(
                lambda: probe.call(names.RESET).success and probe.call(names.HOME).success
            )
            assert "dry_run is true" in probe.call(names.RESET).message
            with motion_node():
                probe.wait_for(lambda: "another motion_node" in probe.call(names.HOME).message)


def test_timers_do_not_run_on_a_clock_that_can_be_set_back():
    with probing(None) as probe:
        assert every(probe.node, 1, lambda: None).clock.clock_type == ClockType.STEADY_TIME
