"""A script, for tests of the nodes that are not about the model. It starts without torch."""

import numpy as np

import vla_ros
from vla_ros.config import load_config
from vla_ros.contract import SHIPPED_CHECKPOINTS, Contract

HOME = np.array(load_config("ur5e_sim").arm.home)
SWING_RAD, PEAK_SPEED = 0.3, 0.6


class Sweep(vla_ros.Policy):
    """Swings the base about its home for ever, whatever the scene has come to."""

    def __init__(self, checkpoint, *, device, preset, options):
        self.contract = Contract.load(SHIPPED_CHECKPOINTS / "pick")
        self.log = options.get("instructions")

    def predict(self, observation):
        if self.log:
            with open(self.log, "a") as log:
                print(observation.instruction, file=log)
        steps = np.arange(1, self.contract.action.chunk_length + 1)
        ahead_s = steps * self.contract.step_period_ns / 1e9
        phase = (observation.stamp_ns / 1e9 + ahead_s) * PEAK_SPEED / SWING_RAD
        wanted = HOME + np.outer(np.sin(phase), [SWING_RAD, 0, 0, 0, 0, 0])
        reach = PEAK_SPEED * ahead_s[:, None]
        deltas = np.clip(wanted - observation.state[-1, :6], -reach, reach)
        return np.column_stack([deltas, np.zeros(len(steps))])
