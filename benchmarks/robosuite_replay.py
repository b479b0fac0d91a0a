"""How near the preset `libero` keeps the tool to robosuite's recorded paths. No model is involved.

python benchmarks/robosuite_replay.py ../shared/recordings
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from vla_ros.policies.presets import PRESETS

from support.robosuite_replay import EPISODES, replay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="Has hdf5/ and robots/panda.urdf.")
    recordings = parser.parse_args().recordings
    libero = PRESETS["libero"].contract
    whole = libero.action.model_copy(update={"scale": 0.05, "rotation_scale": 0.5, "clip": None})
    contracts = {"libero": libero, "whole offsets": libero.model_copy(update={"action": whole})}
    for task, demo in EPISODES:
        for name, contract in contracts.items():
            for cut in (False, True) if "wipe" in task else (False,):
                run = replay(recordings, task, demo, contract, until_contact=cut)
                print(
                    f"{task} {demo}{', until contact' * cut}, {name}: {run.length_m:.2f} m, worst "
                    f"miss {run.worst_miss():.1%}, "
                    f"{len(run.played_m)} of {len(run.recorded_m)} steps reachable"
                )


if __name__ == "__main__":
    main()
