"""The scenarios under launch_testing, with grasp.launch.py."""

import sys
import unittest
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.importorskip("launch_testing", reason="needs ROS's launch packages; the wheels have none")
# For `launch_test`, which does not read setup.cfg.
sys.path.insert(0, str(Path(__file__).parents[1]))

import launch_testing
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes

from vla_ros.launching.isolation import claim_domain, isolate_this_process

from support import scenarios
from support.probe import probing

LAUNCH_FILE = Path(__file__).parents[2] / "launch" / "grasp.launch.py"
DOMAIN = claim_domain()


# launch_testing takes marks from this function, and none from the module.
@pytest.mark.launch_test
@pytest.mark.live
def generate_test_description():
    isolate_this_process(DOMAIN)
    source = PythonLaunchDescriptionSource(str(LAUNCH_FILE))
    grasp = IncludeLaunchDescription(source, launch_arguments=[("domain_id", str(DOMAIN))])
    return LaunchDescription([grasp, ReadyToTest()])


class TestGraspLaunch(scenarios.Scenarios, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.probe = stack.enter_context(probing(DOMAIN))


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_every_node_exits_cleanly(self, proc_info):
        assertExitCodes(proc_info)
