"""One loader in a process of its own, for loader_speed.py. It answers a JSON line with another.

LeRobot's interpreter has no vla_ros, and ours no lerobot, so each is imported only when asked for.
"""

import json
import os
import re
import sys
import time
from importlib.metadata import version
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

HISTORY, HISTORY_SKIP, CHUNK = 2, 3, 16


class Ours:
    def __init__(self, paths: list[str], size: list[int], cache: str) -> None:
        from vla_ros import FrameSkipDataset

        self.name = "FrameSkipDataset"
        self.dataset = FrameSkipDataset(
            paths,
            image_size=tuple(size),
            history=HISTORY,
            history_skip=HISTORY_SKIP,
            action_skip=1,
            chunk_length=CHUNK,
            cache_dir=cache,
        )

    def arrays(self, index: int) -> list[torch.Tensor]:
        sample = self.dataset[index]
        return [sample["state"], sample["actions"], *sample["images"].values()]


class LeRobot:
    """Set up to be quick: bytes and not floats, and no resizing where none is needed."""

    def __init__(self, path: str, size: list[int], backend: str) -> None:
        from lerobot.datasets import LeRobotDataset
        from torchvision.transforms.v2 import Resize

        info = json.loads((Path(path) / "meta/info.json").read_text())
        features, fps = info["features"], info["fps"]
        self._cameras = [key for key in features if features[key]["dtype"] == "video"]
        past = [-age * HISTORY_SKIP / fps for age in reversed(range(HISTORY))]
        times = dict.fromkeys(["observation.state", *self._cameras], past)
        stored = all(features[key]["shape"][:2] == size[::-1] for key in self._cameras)
        self.name = f"LeRobot {version('lerobot')}, {backend}"
        self.dataset = LeRobotDataset(
            "local/benchmark",
            root=path,
            delta_timestamps={**times, "action": [step / fps for step in range(CHUNK)]},
            image_transforms=None if stored else Resize(size[::-1]),
            video_backend=backend,
            return_uint8=True,
        )

    def arrays(self, index: int) -> list[torch.Tensor]:
        sample = self.dataset[index]
        images = [sample[key].permute(0, 2, 3, 1) for key in self._cameras]
        return [sample["observation.state"], sample["action"], *images]


def serve(dataset, seed: int, seconds: float | None) -> dict[str, float]:
    """Read in a random order for so many CPU seconds, or else every sample once."""
    order = np.random.default_rng(seed).permutation(len(dataset)).tolist()
    count, wall, cpu = 0, time.perf_counter(), time.process_time()
    for index in cycle(order) if seconds else order:
        dataset[index]
        count += 1
        if seconds and time.process_time() - cpu > seconds:
            break
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {"cpu": count / cpu, "wall": count / wall}


def peak_mb() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    os.sched_setaffinity(0, {int(sys.argv[1])})
    torch.set_num_threads(1)
    for line in sys.stdin:
        verb, arguments = json.loads(line)
        reply = {}
        if verb in ("ours", "lerobot"):
            start = time.process_time()
            loader = (Ours if verb == "ours" else LeRobot)(**arguments)
            seconds = time.process_time() - start
            reply = {"name": loader.name, "samples": len(loader.dataset), "cpu_s": seconds}
        elif verb == "save":
            np.savez(arguments["path"], *loader.arrays(arguments["index"]))
        else:
            reply = serve(loader.dataset, **arguments)
        print(json.dumps({**reply, "peak_mb": peak_mb()}), file=replies, flush=True)
