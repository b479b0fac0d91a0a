"""Two force sensors and joint efforts reach a policy alike live, from a bag and in training."""

import subprocess
import sys
import time

import numpy as np
import pytest
from rclpy.qos import QoSProfile

from vla_ros import FrameSkipDataset, names
from vla_ros.config import load_config
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.isolation import claim_domain, isolated
from vla_ros.launching.processes import any_finished, running
from vla_ros.nodes.common.subscriptions import message_class
from vla_ros.recordings.bags import read_bag

import witness
from support import sensed
from support.probe import probing
from support.streams import PERIOD
from support.two_arms import config_file

pytestmark = pytest.mark.live

OBSERVATIONS = 50
# So that a busy machine delays an observation, and does not change it.
PATIENT = {
    "cameras.lead.stale_s": 1.5,
    "joint_states.both.stale_s": 10.0,
    "force.stale_s": 10.0,
    "second_force.stale_s": 10.0,
    "sensors.efforts.stale_s": 10.0,
    "sampling.max_wait_s": 5.0,
    "motion": {"max_observation_age_s": 30.0, "heartbeat_timeout_s": 5.0, "max_hold_s": 100.0},
    "dry_run": True,
}


class Drivers:
    """Publishes every sample that has fallen due, however late it is called."""

    def __init__(self, node):
        self._next_ns = time.time_ns() // PERIOD * PERIOD
        self._publishers = {
            m.topic: node.create_publisher(message_class(m.type), m.topic, QoSProfile(depth=1000))
            for m in sensed.inputs_at(self._next_ns)
        }
        node.create_timer(0.02, self._publish)

    def _publish(self):
        while self._next_ns <= time.time_ns():
            for message in sensed.inputs_at(self._next_ns):
                self._publishers[message.topic].publish(message.data)
            self._next_ns += sensed.SAMPLE_PERIOD


def noted(log):
    *whole_lines, _ = log.read_text().split("\n") if log.exists() else [""]
    lines = map(str.split, whole_lines)
    return {int(stamp): (whole, served, float(tare)) for stamp, whole, served, tare in lines}


def test_a_policy_trained_on_three_sensors_sees_the_same_live_from_a_bag_and_in_training(tmp_path):
    path = config_file(tmp_path, sensed.ROBOT | PATIENT)
    config, bag = load_config(path), tmp_path / "bags/episode_00000"
    checkpoint = sensed.trained(tmp_path, config, steps=2)
    settings = {"config": path, "policy": "trained_witness", "checkpoint": str(checkpoint)}
    settings["options.log"] = str(tmp_path / "live")
    nodes = {
        n: node_command(sys.executable, n, [], settings) for n in ("policy_node", "motion_node")
    }
    domain = claim_domain()
    record = [sys.executable, "-m", "vla_ros.cli", "record", "--config", path]
    record += ["--out", bag.parent, "--domain-id", str(domain)]
    with (
        running(Description(nodes, isolated(node_environment(), domain), domain)) as processes,
        probing(domain) as probe,
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(record, stdout=log, stderr=log) as recorder,
    ):
        try:
            Drivers(probe.node)
            probe.wait_for(lambda: any_finished(processes) or probe.chunks)
            # The policy's oldest window reaches 0.32 s back, to before its node had subscribed.
            probe.wait(1.0)
            probe.wait_for(lambda: "Ready" in (tmp_path / "log").read_text())
            probe.wait_for(lambda: probe.call(names.START).success)
            since_ns = time.time_ns()
            probe.wait_for(lambda: sum(t > since_ns for t in noted(tmp_path / "live")) >= 100)
            probe.call(names.RESET)
            probe.wait_for((bag / "metadata.yaml").exists)
        finally:
            recorder.terminate()

    (left,) = map(sensed.recorded_tare, read_bag(bag, ["/vla/force_offset"]))
    (right,) = map(sensed.recorded_tare, read_bag(bag, ["/vla/second_force_offset"]))
    assert (left[0], right[0]) == pytest.approx((sensed.LEFT_BIAS_N, sensed.RIGHT_BIAS_N), abs=4)

    policy = witness.TrainedWitness(
        checkpoint, device="cpu", preset="", options={"log": tmp_path / "eval"}
    )
    assert [sensor.name for sensor in policy.contract.all_sensors] == [
        "force",
        "second_force",
        "efforts",
    ]
    # `eval` also asks with each input withheld. The true observation is the first of a stamp.
    evaluate_bag(bag, policy, config, Conditions())
    lines = map(str.split, reversed((tmp_path / "eval").read_text().splitlines()))
    evaluated = {int(stamp): whole for stamp, whole, *_ in lines}
    dataset = FrameSkipDataset(bag, config, image_size=8, cache_dir=tmp_path / "cache")
    served = {s["stamp_ns"]: witness.served_digest(s) for s in dataset if s["mask"].all()}

    # Until motion's status arrives, the policy has a tare of its own.
    live = {t: note for t, note in noted(tmp_path / "live").items() if note[2] == left[0]}
    shared = sorted(live.keys() & evaluated.keys() & served.keys())
    print(f"{len(shared)} of {len(live)} live observations compared")
    assert len(shared) >= OBSERVATIONS
    assert [live[t][:2] for t in shared] == [(evaluated[t], served[t]) for t in shared]
    assert np.ptp([s["sensors"]["second_force"][-1, 0, 0] for s in dataset]) > 0.1
