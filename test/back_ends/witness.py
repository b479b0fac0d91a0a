"""Notes what it is shown, deciding on every frame."""

import dataclasses
import hashlib

import numpy

import vla_ros
from vla_ros.contract import SHIPPED_CHECKPOINTS, Contract

SHIPPED = Contract.load(SHIPPED_CHECKPOINTS / "pick")


def digest(observation):
    values = dataclasses.asdict(observation)
    del values["underway"]  # it comes from the chunks that a live arm follows, and is not sampled
    parts = [*values.pop("images").values(), *values.values()]
    return hashlib.sha256(b"".join(numpy.asarray(part).tobytes() for part in parts)).hexdigest()


def served_digest(sample):
    """Of what a training sample shares with an observation, with the state as float32."""
    parts = [*sample["images"].values(), numpy.asarray(sample["state"], numpy.float32)]
    parts += [sample[name] for name in ("force", "mask", "instruction")]
    return hashlib.sha256(b"".join(numpy.asarray(part).tobytes() for part in parts)).hexdigest()


class Witness(vla_ros.Policy):
    """Answers as the checkpoint does, or holds still if there is none."""

    def __init__(self, checkpoint, *, device, preset, options):
        self.policy = vla_ros.load_policy("compact", checkpoint) if checkpoint else None
        self.contract, self.log = SHIPPED.model_copy(update={"decision_skip": 1}), options["log"]

    def predict(self, observation):
        with open(self.log, "a") as log:
            digests = (digest(observation), served_digest(vars(observation)))
            print(observation.stamp_ns, *digests, file=log)
        return self.policy.predict(observation) if self.policy else numpy.zeros((8, 7))
