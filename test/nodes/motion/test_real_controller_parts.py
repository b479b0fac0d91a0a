"""What goes with ros2_control's own controller, and can be tested without it."""

from xml.etree import ElementTree

import numpy as np
import pytest

from vla_ros.doctor.graph import Graph, Peer, connections
from vla_ros.errors import ConfigError
from vla_ros.launching.description import describe
from vla_ros.launching.ros2_control import CONTROLLER, LATE_COMMANDS, MANAGER, shipped_file
from vla_ros.messages.standard import JOINT_TRAJECTORY
from vla_ros.names import absolute
from vla_ros.parameter_file import read_parameters, shipped_configs
from vla_ros.sim.controller_cycles import Cycle, CycleMeter

from support.streams import make_config

REAL = {"simulation.controller": "ros2_control"}
PERIOD_NS = 2_000_000


def test_without_ros2_control_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    monkeypatch.setenv("ROS_DISTRO", "kilted")
    with pytest.raises(ConfigError, match=r"apt install ros-kilted-controller-manager.*imitation"):
        describe("ur5e_sim", REAL)


def test_no_manager_is_started_beside_a_real_robot():
    assert MANAGER not in describe("ur5e_sim", {**REAL, "sim": False}).commands


def test_the_profiles_cover_each_shipped_command_topic_and_leave_discovery_alone():
    profiles = ElementTree.parse(shipped_file(LATE_COMMANDS)).getroot()
    assert all(profile.tag.endswith("data_reader") for profile in profiles)
    topics = {
        absolute(value)
        for path in shipped_configs().values()
        for key, value in read_parameters(path).items()
        if key.endswith("arm.command_topic")
    }
    assert topics <= {profile.get("profile_name") for profile in profiles}


@pytest.mark.parametrize("no_lifespan", [True, False])
def test_doctor_notes_a_controller_that_takes_late_commands(no_lifespan):
    end = Peer(f"/{CONTROLLER}", JOINT_TRAJECTORY, no_lifespan=no_lifespan)
    graph = Graph(subscribers={"/command": [end]}, parameters={end.node: {"update_rate": 500}})
    found = [each for each in connections(make_config(), graph) if LATE_COMMANDS in each.cure]
    assert [each.note for each in found] == [True] * no_lifespan


def measured(step_rad=0.0):
    """Speed up at 2 rad/s², with every seventh cycle unreported and one stamp 50 µs late."""
    cycles = []
    for number in (n for n in range(250) if n % 7 != 3):
        time_ns = number * PERIOD_NS
        output = np.array([(time_ns / 1e9) ** 2 + step_rad * (number >= 100)])
        cycles.append(Cycle(time_ns + 50_000 * (number == 202), 0, time_ns, 1.0, output))
    meter = CycleMeter(cycles[0])
    for cycle in cycles[1:]:
        meter.add_cycle(cycle)
    return meter


def test_the_meter_tells_the_clocks_jitter_from_the_commands():
    meter = measured()
    assert meter.peak_acceleration == pytest.approx(2.0)
    assert meter.by_stamps.peak_acceleration > 15
    assert meter.peak_slip_ns == 50_000


def test_the_meter_does_not_take_a_step_for_jitter():
    assert measured(step_rad=1e-4).peak_acceleration > 20
