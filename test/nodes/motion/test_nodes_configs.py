"""A real motion_node, given a file from before a real arm needed permission and a fence."""

import re
import sys

import pytest
from std_msgs.msg import String

from vla_ros import names
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.processes import running
from vla_ros.nodes.common.runtime import latched
from vla_ros.parameter_file import find_config

from support.probe import probing
from support.stand_in import Cell
from support.stand_in_drivers import so101

pytestmark = pytest.mark.live


def test_an_older_file_is_a_dry_run_and_is_held_against_the_published_urdf(tmp_path, capfd):
    text = re.sub(r" +(dry_run|workspace_m|floor_m).*\n", "", find_config("so101").read_text())
    (file := tmp_path / "robot.yaml").write_text(text)
    command = node_command(sys.executable, "motion_node", [], {"config": str(file)})
    with probing(None) as probe:
        (arm,) = Cell(probe.node, "so101").arms
        with running(Description({"motion_node": command}, node_environment(), None)):
            probe.wait_for(lambda: probe.state)
            probe.wait_for(lambda: probe.call(names.HOME).success)
            assert "'workspace: none'; add 'dry_run: false'" in probe.call(names.STOP).message
            assert not any(map(probe.node.count_publishers, arm.topics))

            slower = so101().descriptions[0].replace('velocity="3.68"', 'velocity="0.5"')
            publisher = probe.node.create_publisher(String, names.ROBOT_DESCRIPTION, latched())
            publisher.publish(String(data=slower))
            probe.wait_for(lambda: "beyond the 0.5" in probe.call(names.START).message)
            assert "add 'dry_run: false'" in probe.call(names.START).message
    assert "add 'dry_run: false'" in "".join(capfd.readouterr())
