"""The live node, `eval` and the training loader see the same observations, bit for bit."""

import importlib
import os
import subprocess
import sys

from vla_ros.config import load_config
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.recordings.bags import find_bags, read_bag
from vla_ros.training.samples import read_samples

from support.probe import PATIENCE_S

WITNESS = '''
import dataclasses, hashlib, numpy, vla_ros

def digest(observation):
    values = dataclasses.asdict(observation)
    parts = [*values.pop("images").values(), *values.values()]
    return hashlib.sha256(b"".join(numpy.asarray(part).tobytes() for part in parts)).hexdigest()

class Witness(vla_ros.Policy):
    """The shipped policy, deciding on every frame, and noting what it is shown."""

    def __init__(self, checkpoint, *, device, preset, options):
        self.policy, self.log = vla_ros.load_policy("compact", checkpoint), options["log"]
        self.contract = self.policy.contract.model_copy(update={"decision_skip": 1})

    def predict(self, observation):
        with open(self.log, "a") as log:
            print(observation.stamp_ns, digest(observation), file=log)
        return self.policy.predict(observation)
'''


def noted(log):
    return {(int(line.split()[0]), line.split()[1]) for line in log.read_text().splitlines()}


def test_eval_and_training_rebuild_every_live_observation(tmp_path, monkeypatch):
    (tmp_path / "witness.py").write_text(WITNESS)
    (info := tmp_path / "witness-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: witness\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[vla_ros.policies]\nwitness = witness:Witness\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    nodes = describe("ur5e_sim", {"policy": "witness", "options.log": str(tmp_path / "live")})
    record = [sys.executable, "-m", "vla_ros.cli", "record", "--out", tmp_path / "bags"]
    record += ["--episodes", "9", "--domain-id", str(nodes.isolated_domain)]
    with running(nodes):
        subprocess.run(record, check=True, timeout=2 * PATIENCE_S)

    witness, config = importlib.import_module("witness"), load_config()
    policy = witness.Witness("pick", device="cpu", preset="", options={"log": tmp_path / "eval"})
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
