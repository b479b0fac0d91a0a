"""The live node, `eval` and the training loader see the same observations, bit for bit."""

import subprocess
import sys

import pytest

from vla_ros import FrameSkipDataset
from vla_ros.config import load_config, to_ns
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.messages import cdr
from vla_ros.recordings.bags import find_bags, read_bag

import witness
from support.probe import PATIENCE_S

pytestmark = pytest.mark.live


def noted(log):
    lines = map(str.split, log.read_text().splitlines())
    return {(int(stamp_ns), whole, served) for stamp_ns, whole, served in lines}


def served_by_dataset(contract, bags, config, cache_dir):
    dataset = FrameSkipDataset(
        bags,
        config,
        image_size=(contract.cameras[0].width, contract.cameras[0].height),
        frame_rate_hz=1e9 / contract.frame_period_ns,
        history=contract.history,
        history_skip=contract.history_skip,
        decision_skip=contract.decision_skip,
        action_skip=contract.action_skip,
        cache_dir=cache_dir,
    )
    return {(sample["stamp_ns"], witness.served_digest(sample)) for sample in dataset}


def stalled(bag, config):
    """Where a busy machine made a stream stale, each reader holds by its own arrival times."""
    if any(m.deserialise().data.startswith("holding") for m in read_bag(bag, ["/vla/state"])):
        return True
    forces = read_bag(bag, [config.force.topic])
    late_ns = max(m.time_ns - cdr.read_wrench(m.data)[0] for m in forces)
    return late_ns > to_ns(config.force.stale_s)


def test_eval_and_training_rebuild_every_live_observation(tmp_path):
    nodes = describe("ur5e_sim", {"policy": "witness", "options.log": str(tmp_path / "live")})
    record = [sys.executable, "-m", "vla_ros.cli", "record", "--out", tmp_path / "bags"]
    record += ["--episodes", "11", "--domain-id", str(nodes.isolated_domain)]
    with running(nodes):
        subprocess.run(record, check=True, timeout=2 * PATIENCE_S)

    config = load_config()
    policy = witness.Witness("", device="cpu", preset="", options={"log": tmp_path / "eval"})
    every, live = noted(tmp_path / "live"), set()
    # The first bag also has messages from before the live node had subscribed.
    bags = [bag for bag in find_bags([tmp_path / "bags"])[1:] if not stalled(bag, config)]
    for bag in bags:
        states = {m.time_ns: m.deserialise().data for m in read_bag(bag, ["/vla/state"])}
        start_ns = min(t for t in states if states[t] == "running")
        end_ns = min(t for t in states if t > start_ns and states[t].startswith(("idle", "fault")))
        # In its last step an episode has no action left to learn.
        last_ns = end_ns - policy.contract.step_period_ns
        live |= {note for note in every if start_ns <= note[0] <= last_ns}
        evaluate_bag(bag, policy, config, Conditions())
    trained = served_by_dataset(policy.contract, bags, config, tmp_path / "cache")

    print(f"{len(live)} live observations")
    assert len(live) >= 200
    assert {(stamp_ns, served) for stamp_ns, _, served in live} - trained == set()
    assert live - noted(tmp_path / "eval") == set()
