"""The live node, `eval` and the training loader see the same observations, bit for bit."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from std_msgs.msg import String

from vla_ros import Contract, FrameSkipDataset, names
from vla_ros.config import load_config, to_ns
from vla_ros.contract import SHIPPED_CHECKPOINTS
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.messages import cdr
from vla_ros.recordings.bags import read_bag

import witness
from support.rig import rigged

pytestmark = pytest.mark.live

OBSERVATIONS, MOST_EPISODES = 200, 30
STEP_NS = Contract.load(SHIPPED_CHECKPOINTS / "pick").step_period_ns


def noted(log):
    *whole_lines, _ = log.read_text().split("\n")  # the node may be writing the last
    lines = map(str.split, whole_lines)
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


def stamps_within(bag):
    """In its last step an episode has no action left to learn."""
    states = {m.time_ns: m.deserialise().data for m in read_bag(bag, ["/vla/state"])}
    start_ns = min(t for t in states if states[t] == "running")
    end_ns = min(t for t in states if t > start_ns and states[t].startswith(("idle", "fault")))
    return range(start_ns, end_ns - STEP_NS + 1)


def episodes(rig, folder):
    """Run one after another, each with its own instruction and tare, and yield their bags."""
    probe = rig.probe
    instructions = probe.publisher(String, names.INSTRUCTION, listeners=3)
    for number in range(MOST_EPISODES):
        instructions.publish(String(data=f"swing number {number}"))
        probe.wait(0.5)
        rig.ask(names.START)
        probe.wait(3.0)
        rig.ask(names.RESET)
        bag = folder / f"episode_{number:05}"
        probe.wait_for((bag / "metadata.yaml").exists)
        yield bag


@contextmanager
def recorded(rig, folder):
    command = [sys.executable, "-m", "vla_ros.cli", "record", "--out", folder / "bags"]
    command += ["--domain-id", str(rig.probe.node.context.get_domain_id())]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as recorder,
    ):
        try:
            rig.probe.wait_for(lambda: rig.probe.chunks and "Ready" in (folder / "log").read_text())
            yield episodes(rig, folder / "bags")
        finally:
            recorder.terminate()
    assert recorder.returncode == 0


def test_eval_and_training_rebuild_every_live_observation(tmp_path):
    config, bags, live = load_config(), [], set()
    settings = {"policy": "witness", "options.log": str(tmp_path / "live")}
    with rigged(**settings) as rig, recorded(rig, tmp_path) as coming:
        for bag in (bag for bag in coming if not stalled(bag, config)):
            bags.append(bag)
            stamps_ns = stamps_within(bag)
            live |= {note for note in noted(tmp_path / "live") if note[0] in stamps_ns}
            if len(live) >= OBSERVATIONS:
                break

    policy = witness.Witness("", device="cpu", preset="", options={"log": tmp_path / "eval"})
    for bag in bags:
        evaluate_bag(bag, policy, config, Conditions())
    trained = served_by_dataset(policy.contract, bags, config, tmp_path / "cache")

    print(f"{len(live)} live observations")
    assert len(live) >= OBSERVATIONS
    assert {(stamp_ns, served) for stamp_ns, _, served in live} - trained == set()
    assert live - noted(tmp_path / "eval") == set()
