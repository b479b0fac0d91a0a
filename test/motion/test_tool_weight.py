"""The force stop sees a contact alone, with MuJoCo's physics as the truth."""

from dataclasses import replace

import numpy as np
import pytest

from vla_ros.config import ForceStream, load_config
from vla_ros.kinematics.payload import SensorFrames
from vla_ros.kinematics.payload_urdf import urdf_payload
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.supervisor import RefusedError

from support.weighed_arm import CENTER_M, DOWN, Tool, WeighedArm, config_file, urdf

LEVEL = DOWN + np.array([0, 0, 0, 1.4, 0, 0])
LINES = {"mass_kg": 3.0, "center_m": list(CENTER_M)}
HEAVY = Tool(3.0)


def tilted(tool, config):
    arm = WeighedArm(tool, config)
    arm.go(LEVEL, speed=1.5)
    assert arm.supervisor.active, arm.state
    return arm


@pytest.mark.parametrize(
    ("tool", "settings", "way"),
    [
        (HEAVY, {"payload": LINES}, 1),
        (HEAVY, {"urdf_kg": 3.0}, -1),
        (Tool(1.5, compensated=True), {"urdf_kg": 1.5}, 1),
    ],
)
def test_a_tilted_tool_stops_at_the_limit(tool, settings, way, tmp_path):
    arm = tilted(tool, config_file(tmp_path, **settings))
    assert not arm.supervisor.sensors.touching
    assert 36 < arm.press(way * arm.weight_change(), rate_n_s=200) < 44


def test_a_heavy_tool_is_thrown_about_without_a_stop(tmp_path):
    arm = WeighedArm(HEAVY, config_file(tmp_path, LINES))
    for sign in (1, -1, 1):
        arm.go(DOWN + sign, speed=3.0, seconds=0.4)
    assert arm.supervisor.active, arm.state
    assert arm.derivative(2).max() > 6


@pytest.mark.parametrize("settings", [{}, {"urdf_kg": 0.4}, {"with_urdf": False}])
def test_an_unknown_weight_does_not_hide_a_contact(settings, tmp_path):
    arm = tilted(Tool(1.2), config_file(tmp_path, **settings))
    assert arm.press(-arm.weight_change(), rate_n_s=200) < 42
    assert "run vla-ros payload" in arm.state


def test_an_unknown_weight_does_not_hide_a_contact_that_came_before_the_tilt(tmp_path):
    arm = WeighedArm(Tool(1.5), config_file(tmp_path))
    arm.physics.contact_n = np.array([0.0, 0.0, 30.0])
    arm.go(LEVEL)
    assert "its weight is not known" in arm.state


def test_backing_off_and_starting_again_go_by_the_contact_alone(tmp_path):
    arm = tilted(HEAVY, config_file(tmp_path, LINES))
    supervisor, way = arm.supervisor, -arm.weight_change()
    arm.press(way, rate_n_s=400)  # the raw reading is now near the tare
    arm.run(0.3)
    supervisor.reset(arm.now)
    with pytest.raises(RefusedError, match="under load"):
        supervisor.start(arm.now)
    supervisor.back_off(arm.now)
    arm.run(0.1)
    assert 46 < arm.press(way, rate_n_s=200) < 56  # a quarter of the limit more
    arm.physics.contact_n = np.zeros(3)
    arm.run(0.4)
    supervisor.reset(arm.now)
    supervisor.start(arm.now)
    raw = supervisor.sensors.force.tare_before(arm.now)
    assert supervisor.status().tares == {"force": raw}  # a policy's input keeps the weight


@pytest.mark.parametrize(
    ("tool", "with_urdf", "message"),
    [(HEAVY, False, "needs the arm's URDF"), (replace(HEAVY, frame_id="ft"), True, "'ft' is no")],
)
def test_a_payload_that_cannot_be_applied_refuses_a_start(tool, with_urdf, message, tmp_path):
    arm = WeighedArm(tool, config_file(tmp_path, LINES, with_urdf=with_urdf), start=False)
    with pytest.raises(RefusedError, match=message):
        arm.supervisor.start(arm.now)
    if not with_urdf:
        for text in (urdf(), "<robot name='gripper'/>"):
            arm.supervisor.on_urdf(text)
        arm.supervisor.start(arm.now)


def test_a_description_that_comes_during_a_run_waits_until_the_arm_is_at_rest(tmp_path):
    arm = WeighedArm(Tool(), config_file(tmp_path, with_urdf=False))
    supervisor, tool = arm.supervisor, arm.supervisor.sensors._zeros.tool
    arm.go(LEVEL, seconds=0.2)
    supervisor.on_urdf(urdf(1.5))
    arm.run(0.02)
    assert "no collision shapes" in supervisor.collisions.warnings[0]  # it is told at once
    supervisor.stop(arm.now)
    arm.run(0.02)
    assert not supervisor.arms.at_rest()
    assert not tool.has_mass
    arm.run(0.8)
    assert tool.has_mass


@pytest.mark.parametrize(("lines", "state"), [(None, "call vla/tare"), (LINES, "running")])
def test_a_zero_kept_from_another_tilt_needs_a_known_weight(lines, state, tmp_path):
    tool, config = HEAVY if lines else Tool(0.5), config_file(tmp_path, lines)
    arm = WeighedArm(tool, config, LEVEL, start=False)
    arm.supervisor.sensors.free = WeighedArm(tool, config).supervisor.sensors.free
    arm.run(0.3)
    arm.supervisor.start(arm.now)
    arm.run(0.05)
    assert state in arm.state


def test_a_tare_that_is_put_back_keeps_its_own_pose(tmp_path):
    arm = tilted(HEAVY, config_file(tmp_path, LINES))
    sensors = arm.supervisor.sensors
    first = sensors.tare
    sensors.take_tare()
    sensors.tare = first  # as eval does, after a restart within an episode
    arm.run(0.1)
    assert arm.supervisor.active
    assert not sensors.touching


def test_each_of_two_arms_has_its_own_tool():
    config = load_config("so101_dual")
    lines = {"mass_kg": 0.2, "frame": config.second_arm.tool_link}
    force = ForceStream(topic="/force", max_force_n=20, max_torque_nm=2, payload=lines)
    sensors = ArmSensors(config, replace(config.robot[1], force=force))
    topic, joints = sensors.joints.topics[0], config.second_arm.joints
    for step, pitch in enumerate([0.0] * 3 + [np.pi / 2] * 3):
        now_ns = (step + 1) * 50_000_000
        sensors.add_joints(topic, now_ns, joints, [0, 0, 0, pitch, 0], now_ns)
        sensors.add_wrench(now_ns, (0.0,) * 6, now_ns)
        sensors.follow_tool()
        if step == 2:
            sensors.take_tare()
    assert np.linalg.norm(sensors.zero[:3]) == pytest.approx(0.2 * 9.81 * 2**0.5, rel=0.01)
    other = ForceStream(**{**dict(force), "payload": {**lines, "frame": config.arm.tool_link}})
    assert ArmSensors(config, replace(config.robot[0], force=other)).payload_problem is None


@pytest.mark.parametrize("frame", ["tool0", "tcp", "load"])
def test_the_tool_is_found_from_a_frame_before_or_beside_it(frame):
    text = urdf(2.0)
    found = urdf_payload(text, SensorFrames(text, load_config("ur5e_sim").arm), frame)
    origin = {"tool0": (0, 0, 0), "tcp": (0, 0, 0.14), "load": CENTER_M}[frame]
    assert found.mass_kg == 2.0
    assert found.center_m == pytest.approx(np.subtract(CENTER_M, origin))


def test_the_wrist_of_a_vendors_urdf_is_no_tool(recordings):
    text = (recordings / "robots" / "ur5e.urdf").read_text()
    assert urdf_payload(text, SensorFrames(text, load_config("ur5e").arm), "tool0").mass_kg == 0
