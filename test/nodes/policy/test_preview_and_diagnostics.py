"""What the running nodes show of themselves, with a policy whose speed the test sets."""

import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseArray, WrenchStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Bool

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.messages.images import decode_image
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.policy.preview import Preview
from vla_ros.policies.policy import blank_observation
from vla_ros.sim.robot import CAMERAS, FORCE, JOINT_STATES

from support.arms import tcp_pose
from support.probe import probing
from support.recorded import Oracle

pytestmark = pytest.mark.live

CONFIG = load_config()
HOME = np.array(CONFIG.arm.home)
RED, BLUE = (250, 0, 0), (0, 0, 250)


class Cell:
    """An arm that stands at home. The scene camera sends red as BGR, and the wrist one blue."""

    def __init__(self, probe, folder):
        self.probe, self.folder, self.statuses = probe, folder, {}
        self.frames_sent, self.wrist_sends, self.wrist_offset_ns = 0, lambda _: True, 0
        node = probe.node
        self._cameras = [node.create_publisher(Image, topic, 10) for topic in CAMERAS.values()]
        self._joints = node.create_publisher(JointState, JOINT_STATES, 10)
        self._force = node.create_publisher(WrenchStamped, FORCE, 10)
        node.create_timer(0.025, self._publish)
        node.create_subscription(DiagnosticArray, names.DIAGNOSTICS, self._on_diagnostics, 10)

    def _publish(self):
        now_ns = time.time_ns() // 25_000_000 * 25_000_000
        self._joints.publish(standard.joint_state("", now_ns, CONFIG.joints, [*HOME, 0]).data)
        self._force.publish(standard.wrench("", now_ns, "", [0.0] * 6).data)
        blue = np.full((6, 8, 3), BLUE, np.uint8)
        self._cameras[0].publish(
            standard.rgb_image("", now_ns, "", blue).data.replace(b"rgb8", b"bgr8")
        )
        self.frames_sent += 1
        if self.wrist_sends(self.frames_sent):
            stamp_ns = now_ns + self.wrist_offset_ns
            self._cameras[1].publish(standard.rgb_image("", stamp_ns, "", blue).data)

    def _on_diagnostics(self, message):
        self.statuses |= {status.name: status for status in message.status}

    def await_status(self, name, words="", key=None):
        """Return the next status that has these words, and a figure above zero under `key`."""

        def there():
            status = self.statuses.get(name)
            values = {pair.key: float(pair.value) for pair in status.values} if status else {}
            return status and words in status.message and (key is None or values.get(key, 0) > 0)

        self.probe.wait_for(there)
        status = self.statuses[name]
        return status.level, {pair.key: float(pair.value) for pair in status.values}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paced")
    (folder / "cold").touch()
    settings = {"policy": "paced", "checkpoint": str(folder), "instruction": "go", "dry_run": True}
    nodes = describe(
        "ur5e_sim", settings | {"motion.max_hold_s": 600, "motion.fault_dir": str(folder)}
    )
    del nodes.commands["sim_node"]
    with running(nodes), probing(nodes.isolated_domain) as probe:
        cell = Cell(probe, folder)
        cell.warming = cell.await_status("policy_node: status", "warming: loading the model")
        (folder / "cold").unlink()
        yield cell


@pytest.fixture
def cell(started):
    yield started
    started.wrist_sends, started.wrist_offset_ns = lambda _: True, 0
    (started.folder / "slow").unlink(missing_ok=True)


def test_a_model_that_is_still_warming_says_so(cell):
    level, figures = cell.warming
    assert level == DiagnosticStatus.WARN
    assert figures["warming_s"] > 0.9


def test_each_streams_rate_age_loss_and_delay_and_each_stages_latency_are_published(cell):
    _, stages = cell.await_status("policy_node: status", key="latency_ms")
    assert stages["latency_ms"] >= max(stages[k] for k in ("wait_ms", "decode_ms", "model_ms"))
    assert stages["horizon_ms"] == 800
    for name in (f"policy_node: {CAMERAS['scene']}", f"motion_node: {FORCE}"):
        _, stream = cell.await_status(name, key="rate_hz")
        assert 0 < stream["rate_hz"] <= 40.01
        assert stream["age_s"] >= stream["stamp_delay_s"] > 0
        assert 0 <= stream["lost_share"] < 1


def test_the_preview_is_what_the_model_saw_in_rgb_and_the_path_is_the_chunks(cell):
    probe, images, paths = cell.probe, [], []
    subscriptions = [
        probe.node.create_subscription(Image, names.PREVIEW, lambda m: images.append(m), 10),
        probe.node.create_subscription(
            PoseArray, names.PREDICTED_PATH, lambda m: paths.append(m), 10
        ),
    ]
    stamps = lambda: {c.header.stamp.nanosec: c for c in probe.chunks[-5:]}  # noqa: E731
    probe.wait_for(lambda: images and paths and paths[-1].header.stamp.nanosec in stamps())
    for subscription in subscriptions:
        probe.node.destroy_subscription(subscription)
    np.testing.assert_equal(decode_image(images[-1]), [[RED] * 4 + [BLUE] * 4] * 3)

    path, chunk = paths[-1], stamps()[paths[-1].header.stamp.nanosec]
    assert (path.header.frame_id, len(path.poses)) == ("base_link", 16)
    position_m, axes = tcp_pose(np.array(chunk.points[-1].positions))
    at, turn = path.poses[-1].position, path.poses[-1].orientation
    np.testing.assert_allclose([at.x, at.y, at.z], position_m, atol=1e-9)
    rotation = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    np.testing.assert_allclose(rotation, axes, atol=1e-9)


def test_seams_are_reported_and_a_fault_is_an_error(cell):
    probe = cell.probe
    probe.wait_for(lambda: probe.state == "idle" and probe.call(names.START).success)
    level, figures = cell.await_status("motion_node: status", key="peak_seam")
    assert figures["peak_seam"] == 0.02
    assert level != DiagnosticStatus.ERROR
    probe.publisher(Bool, names.HALT, listeners=2).publish(Bool(data=True))
    assert cell.await_status("motion_node: status", "fault: halted")[0] == DiagnosticStatus.ERROR


def test_lost_images_and_another_clock_are_named_with_their_cures(cell):
    wrist = f"policy_node: {CAMERAS['wrist']}"
    cell.wrist_sends = lambda count: count % 5 < 3
    level, figures = cell.await_status(wrist, "publish reliably")
    assert level == DiagnosticStatus.WARN
    assert figures["lost_share"] > 0.1
    cell.wrist_offset_ns = 60 * 10**9
    level, figures = cell.await_status(wrist, "Synchronise the clocks")
    assert level == DiagnosticStatus.ERROR
    assert figures["stamp_delay_s"] < -50


def test_a_model_too_slow_for_its_horizon_and_the_force_it_misses_are_reported(cell):
    (cell.folder / "slow").touch()
    name = "policy_node: status"
    cell.probe.wait_for(lambda: cell.probe.diagnostics[name].get("model_ms", 0) >= 450)
    level, figures = cell.await_status(name, "runs out before the next one comes")
    assert level == DiagnosticStatus.WARN
    assert "set motion.mode to synchronous" in cell.statuses[name].message
    assert figures["force_uncovered_s"] > 0


def test_a_preview_is_made_only_for_a_subscriber_and_never_holds_up_its_caller(cell):
    class Stuck(Oracle):
        def images_seen(self, observation):
            looked.append(observation.stamp_ns)
            assert free.wait(60)
            return observation.images

    probe, looked, free, paths = cell.probe, [], threading.Event(), []
    node = type(probe.node)("other", namespace="other", context=probe.node.context)
    joints = tuple(f"far_{name}" for name in CONFIG.arm.joints)
    urdf = cell.folder / "far.urdf"
    urdf.write_text(read_urdf(CONFIG.arm.urdf).replace('joint name="', 'joint name="far_'))
    second = CONFIG.arm.model_copy(update={"joints": joints, "urdf": str(urdf), "base_link": ""})
    preview = Preview(node, CONFIG.model_copy(update={"second_arm": second}), policy := Stuck())
    chunk = Trajectory(0, (*CONFIG.arm.joints, *joints), np.array([1]), np.r_[0 * HOME, HOME][None])

    def offer(stamp_ns):
        preview.offer(replace(blank_observation(policy.contract), stamp_ns=stamp_ns), chunk)

    topic = f"/other/{names.SECOND_PREDICTED_PATH}"
    probe.node.create_subscription(PoseArray, topic, lambda m: paths.append(m), 10)
    probe.wait_for(lambda: offer(1) or paths)
    assert looked == []
    assert paths[0].header.frame_id == "base_link"
    assert 0 < paths[0].poses[0].position.z < 0.6

    probe.node.create_subscription(Image, f"/other/{names.PREVIEW}", lambda _: None, 10)
    probe.wait_for(lambda: looked or offer(2))
    for stamp_ns in range(3, 10):
        offer(stamp_ns)
    free.set()
    probe.wait_for(lambda: len(looked) == 2)
    assert looked[1] == 9
    preview.close()
    node.destroy_node()
