"""The SO-101 configs with cameras that stamp early, from the recorder to training samples."""

import subprocess
import sys
import time

import numpy as np
import pytest
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from typer.testing import CliRunner

from vla_ros import names
from vla_ros.cli import app
from vla_ros.config import load_config
from vla_ros.launching.isolation import claim_domain
from vla_ros.messages import standard
from vla_ros.messages.inputs import timeline_inputs
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.common.subscriptions import Subscriptions
from vla_ros.timeline import Timeline
from vla_ros.training.loader.samples import read_samples
from vla_ros.training.loader.settings import contract_for

from support.examined import restamped
from support.probe import probing
from support.recorded import ramp, write
from support.stand_in_drivers import CELLS, usb_cam_stamp_ns
from support.streams import MS, T0

STARTED_NS = (T0 + 930 * MS, T0 + 310 * MS, T0 + 20 * MS)  # each camera has its own process
TICK_S = 0.02  # a grey level, and 0.001 rad


class Robot:
    """Every frame's grey level and every joint's position tell the time at which it was taken."""

    def __init__(self, node, name):
        drivers, cameras = CELLS[name]
        self._cameras = [node.create_publisher(Image, topic, 100) for topic in cameras]
        self._arms = [(node.create_publisher(JointState, d.topic, 100), d) for d in drivers]
        self._start_ns = time.time_ns()
        node.create_timer(1 / 30, self._expose)
        node.create_timer(1 / 50, self._measure)

    def _ticks(self, now_ns):
        return (now_ns - self._start_ns) / 1e9 / TICK_S

    def _expose(self):
        captured_ns = time.time_ns() - 33 * MS
        pixels = np.full((8, 8, 3), round(self._ticks(captured_ns)) % 256, np.uint8)
        for camera, started_ns in zip(self._cameras, STARTED_NS, strict=False):
            stamp_ns = usb_cam_stamp_ns(captured_ns, started_ns)
            camera.publish(standard.rgb_image("", stamp_ns, "", pixels).data)

    def _measure(self):
        now_ns = time.time_ns()
        for publisher, driver in self._arms:
            joints = (*driver.joints, *driver.hand.joints)
            positions = [0.001 * self._ticks(now_ns)] * len(joints)
            publisher.publish(standard.joint_state("", now_ns, joints, positions).data)


def usual_mismatch_s(observations):
    """Return how far the worst camera's frame usually is from the joints that it is paired with."""
    ticks = [
        [1000 * seen.state[-1, 0] - float(image[-1].max()) for image in seen.images.values()]
        for seen in observations
    ]
    return TICK_S * np.median(np.abs((np.array(ticks) + 128) % 256 - 128), axis=0).max()


@pytest.mark.live
@pytest.mark.parametrize("name", ["so101", "so101_dual"])
def test_frames_meet_the_joints_of_their_time_live_and_in_a_recording(name, tmp_path):
    config, live = load_config(name), []
    timeline = Timeline(contract := contract_for(config), config)
    command = [sys.executable, "-m", "vla_ros.cli", "record", "--config", name, "--out", tmp_path]
    command += ["--instruction", "go", "--episodes", "1"]
    with probing(domain := claim_domain()) as probe, (tmp_path / "log").open("w") as log:
        Robot(probe.node, name)
        inputs = timeline_inputs(timeline)
        Subscriptions(probe.node, inputs, (), lambda: live.extend(timeline.advance(time.time_ns())))
        state = probe.node.create_publisher(String, names.STATE, latched())
        state.publish(String(data="idle"))
        recorder = subprocess.Popen([*command, "--domain-id", str(domain)], stdout=log)
        try:
            probe.wait_for(lambda: "Ready" in (tmp_path / "log").read_text() or recorder.poll())
            state.publish(String(data="running"))
            probe.wait(2.0)
            state.publish(String(data="idle"))
            probe.wait_for(lambda: recorder.poll() is not None)
        finally:
            recorder.kill()
            recorder.wait()
    recorded = [
        each.observation for each in read_samples(tmp_path / "episode_00000", contract, config)
    ]
    assert len(recorded) > 10
    assert usual_mismatch_s(recorded) < 0.1
    assert usual_mismatch_s([snapshot.observation() for snapshot in live]) < 0.1


@pytest.mark.parametrize(("started_ms", "stamp"), [(600, "arrival"), (40, "header")])
def test_a_draft_does_not_trust_a_cameras_early_stamps(tmp_path, started_ms, stamp):
    topics = ramp()
    topics["lead"] = restamped(topics["lead"], lambda now: usb_cam_stamp_ns(now, started_ms * MS))
    bag, draft = write(tmp_path / "bag", topics), tmp_path / "robot.yaml"
    assert (
        CliRunner().invoke(app, ["inspect", str(bag), "--draft-config", str(draft)]).exit_code == 0
    )
    stamps = {camera.topic: camera.stamp for camera in load_config(draft).cameras.values()}
    assert stamps == {"/lead": stamp, "/side": "header"}
