import dataclasses
import hashlib

import numpy

import vla_ros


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
