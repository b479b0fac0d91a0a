"""The live node, `eval` and the training loader see the same observations, bit for bit."""

import subprocess
import sys

import pytest

from vla_ros.config import load_config
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.recordings.bags import find_bags, read_bag
from vla_ros.training.samples import read_samples

import witness
from support.probe import PATIENCE_S

pytestmark = pytest.mark.live


def noted(log):
    return {(int(line.split()[0]), line.split()[1]) for line in log.read_text().splitlines()}


def test_eval_and_training_rebuild_every_live_observation(tmp_path):
    nodes = describe("ur5e_sim", {"policy": "witness", "options.log": str(tmp_path / "live")})
    record = [sys.executable, "-m", "vla_ros.cli", "record", "--out", tmp_path / "bags"]
    record += ["--episodes", "9", "--domain-id", str(nodes.isolated_domain)]
    with running(nodes):
        subprocess.run(record, check=True, timeout=2 * PATIENCE_S)

    config = load_config()
    policy = witness.Witness("", device="cpu", preset="", options={"log": tmp_path / "eval"})
    every, live, trained = noted(tmp_path / "live"), set(), set()
    # The first bag also has messages from before the live node had subscribed.
    for bag in find_bags([tmp_path / "bags"])[1:]:
        states = {m.time_ns: m.deserialise().data for m in read_bag(bag, ["/vla/state"])}
        start_ns = min(t for t in states if states[t] == "running")
        end_ns = min(t for t in states if t > start_ns and states[t].startswith(("idle", "fault")))
        # In its last step an episode has no action left to learn.
        last_ns = end_ns - policy.contract.step_period_ns
        live |= {pair for pair in every if start_ns <= pair[0] <= last_ns}
        evaluate_bag(bag, policy, config, Conditions())
        observations = (sample.observation for sample in read_samples(bag, policy.contract, config))
        trained |= {(each.stamp_ns, witness.digest(each)) for each in observations}

    print(f"{len(live)} live observations")
    assert len(live) >= 200
    assert live - trained == set()
    assert live - noted(tmp_path / "eval") == set()
