"""Notes what it is shown, deciding on every frame."""

import dataclasses
import hashlib

import numpy
from sweep import Sweep

import vla_ros


def digest(observation):
    values = dataclasses.asdict(observation)
    del values["underway"]  # it comes from the chunks that a live arm follows, and is not sampled
    parts = [*values.pop("images").values(), *values.pop("sensors").values(), *values.values()]
    return hashlib.sha256(b"".join(numpy.asarray(part).tobytes() for part in parts)).hexdigest()


def served_digest(sample):
    """Of what a training sample shares with an observation, with the state as float32."""
    parts = [*sample["images"].values(), numpy.asarray(sample["state"], numpy.float32)]
    parts += [sample[name] for name in ("force", "mask", "instruction")]
    parts += sample["sensors"].values()
    return hashlib.sha256(b"".join(numpy.asarray(part).tobytes() for part in parts)).hexdigest()


class Witness(Sweep):
    """Swings the arm, and opens and closes the gripper."""

    def __init__(self, checkpoint, *, device, preset, options):
        super().__init__(checkpoint, device=device, preset=preset, options={})
        self.contract = self.contract.model_copy(update={"decision_skip": 1})
        self._notes = options["log"]

    def predict(self, observation):
        with open(self._notes, "a") as notes:
            digests = (digest(observation), served_digest(vars(observation)))
            print(observation.stamp_ns, *digests, file=notes)
        actions = super().predict(observation)
        actions[:, -1] = observation.stamp_ns // 10**9 % 2
        return actions


class TrainedWitness(vla_ros.Policy):
    """A `compact` checkpoint. It notes each observation whose history is whole, with its tare."""

    def __init__(self, checkpoint, *, device, preset, options):
        self._policy = vla_ros.load_policy("compact", checkpoint, device="cpu")
        self.contract, self._notes = self._policy.contract, options["log"]

    def predict(self, observation):
        if observation.mask.all() and observation.tare:
            with open(self._notes, "a") as notes:
                digests = (digest(observation), served_digest(vars(observation)))
                print(observation.stamp_ns, *digests, observation.tare[0], file=notes)
        return self._policy.predict(observation)
