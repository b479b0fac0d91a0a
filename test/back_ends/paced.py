import itertools
import pathlib
import time

import numpy as np

import vla_ros
from vla_ros.contract import Action, Camera, Contract, Force


class Paced(vla_ros.Policy):
    """Is slow while its folder has a file 'slow'. Each chunk is 0.02 from the one before."""

    def __init__(self, checkpoint, *, device, preset, options):
        self.folder, self.offsets = pathlib.Path(checkpoint), itertools.cycle((0.0, 0.02))
        self.contract = Contract(
            cameras=[Camera(name=name, width=4, height=3) for name in ("scene", "wrist")],
            frame_period_ns=50_000_000,
            decision_skip=2,
            frame_tolerance=0.9,
            force=Force(),
            action=Action(space="joint_delta", chunk_length=16, joints=()),
        )

    def warm_up(self):
        while (self.folder / "cold").exists():
            time.sleep(0.05)

    def predict(self, observation):
        time.sleep(0.45 * (self.folder / "slow").exists())
        return np.full((16, 6), next(self.offsets))
