"""Proves the OpenVLA path on this machine's GPU, at the 7B model's size, and prints one table.

    make gpu-check
    make gpu-check ARGS=--small    # the same checks on a small model, for which a CPU will do

It needs no ROS and no network, only torch, transformers, pydantic, pillow and simplejpeg, and gcc
with Python.h for compiling. The weights are random, and take 17 GB of temporary disk. Nothing is
skipped: a check that cannot run fails, and so does a fallback to a slower path.
"""

import argparse
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

PACKAGES = {"PIL": "pillow"} | {p: p for p in ("torch", "transformers", "pydantic", "simplejpeg")}
MAX_SECONDS = 600


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    small, started = parser.parse_args().small, time.monotonic()
    if missing := [package for module, package in PACKAGES.items() if not find_spec(module)]:
        sys.exit(
            f"FAILED: {sys.executable} lacks {', '.join(missing)}. With no network, bring what "
            f"`pip download --dest wheels {' '.join(missing)}` fetches elsewhere, and run "
            f"`pip install --no-index --find-links wheels {' '.join(missing)}`."
        )
    sys.path.insert(0, str(Path(__file__).parents[1]))  # vla_ros need not be installed

    import torch
    from gpu_check_models import Checks
    from gpu_check_table import Table

    on_gpu = torch.cuda.is_available()
    if not (on_gpu or small):
        sys.exit("FAILED: torch finds no CUDA GPU. `make gpu-check ARGS=--small` needs none.")
    table = Table()
    with TemporaryDirectory() as folder:
        checks = Checks(Path(folder), torch.device("cuda" if on_gpu else "cpu"), small, table)
        checks.run()
    table.add("All", "time, s", time.monotonic() - started, MAX_SECONDS if on_gpu else None)
    print(f"{checks.machine}; torch {torch.__version__}; random weights\n\n{table}")
    sys.exit(table.failed)


if __name__ == "__main__":
    main()
