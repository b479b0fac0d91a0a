"""Peak memory of loading a full-size OpenVLA and predicting once on the CPU, beside its weights.

    python benchmarks/openvla_memory.py FOLDER

FOLDER has the small files of openvla/openvla-7b: its config, preprocessor config, index and
tokenizer.json. The shards are written as that index lays them out, with random weights, into 15 GB
of temporary disk.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image


def write(folder):
    from openvla_models import write_shards

    from vla_ros.policies.openvla.layout import Layout

    index = json.loads((folder / "model.safetensors.index.json").read_text())
    written = write_shards(folder, Layout(), index["weight_map"])
    assert written == index["metadata"]["total_size"], f"wrote {written} bytes"
    return written


def main():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file in Path(sys.argv[1]).glob("*.json"):
            shutil.copyfile(file, folder / file.name)
        # In a process of its own, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as writer:
            weights = writer.submit(write, folder).result()
        pixels = np.random.default_rng(0).integers(0, 256, (480, 640, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "image.png")

        command = [sys.executable, "-m", "vla_ros.cli", "predict", "--device", "cpu"]
        command += ["--policy", "openvla", "--checkpoint", folder, "--preset", "bridge"]
        command += ["--image", folder / "image.png", "--instruction", "put the carrot on the plate"]
        started = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
        if status:
            sys.exit("The prediction failed.")
        peak = usage.ru_maxrss * 1024
        print(
            f"Weights {weights / 1e9:.2f} GB, peak resident memory {peak / 1e9:.2f} GB: "
            f"{peak / weights:.2f} times. It took {time.monotonic() - started:.0f} s."
        )


if __name__ == "__main__":
    main()
