"""Fast DDS profiles must not open a way out of this machine that ROS's settings have closed."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import rclpy

from vla_ros.diagnostics.timing import PROFILE
from vla_ros.parameter_file import find_config

SHIPPED = find_config("ur5e_sim").with_name(PROFILE)
LARGEST_SEGMENT = r"""
import re, rclpy
rclpy.init()
node = rclpy.create_node("segments")
found = re.findall(r"^(\w+)-(\w+) .* /dev/shm/", open("/proc/self/maps").read(), re.M)
print(max(int(end, 16) - int(start, 16) for start, end in found))
node.destroy_node()
rclpy.shutdown()
"""


def test_the_shipped_profile_leaves_the_network_to_ros():
    """For ROS_LOCALHOST_ONLY, Humble adds a UDP transport on loopback, and keeps a profile's."""
    profile = ElementTree.parse(SHIPPED)
    assert [kind.text for kind in profile.findall(".//{*}transport_descriptor/{*}type")] == ["SHM"]
    assert profile.find(".//{*}useBuiltinTransports") is None


@pytest.mark.live
def test_an_isolated_process_ignores_a_profile_in_its_working_folder(tmp_path):
    if "fastrtps" not in rclpy.get_rmw_implementation_identifier():
        pytest.skip("the middleware is not Fast DDS")
    for name in ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"):
        (tmp_path / name).write_text(SHIPPED.read_text())

    def has_profile(environment):
        command = [sys.executable, "-c", LARGEST_SEGMENT]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return int(output.split()[-1]) >= 2**25

    assert not has_profile(os.environ)  # conftest.py has isolated it
    assert has_profile({k: v for k, v in os.environ.items() if not k.startswith("SKIP_")})
