"""Runs the benchmarks, each of which prints its figures beside its baseline.

    make bench                        # speed and memory: about 25 minutes
    make bench ARGS=--all             # also the studies, which train and take many hours
    make bench ARGS='latency --help'  # one of them, with its own arguments

One that lacks something says so, and the rest still run. Exits with 1 if one misses its target.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from vla_ros.launching.ros2_control import controller_packages, why_unavailable

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Benchmark:
    arguments: tuple[str, ...] = ()
    lacks: str = ""
    study: bool = False


def given(variable, what, study=False):
    """A benchmark whose baseline lives elsewhere, at the path in an environment variable."""
    path = os.environ.get(variable, "")
    return Benchmark((path,), "" if path else f"{what}, named by {variable}", study)


def benchmarks():
    lerobot = ("VLA_ROS_LEROBOT_PYTHON", "a Python that has lerobot")
    study = Benchmark(study=True)
    on_metaworld = Benchmark(lacks="" if find_spec("metaworld") else "metaworld", study=True)
    no_ros2_control = "" if find_spec("controller_manager_msgs") else "ros2_control"
    no_admittance = "admittance_controller" * bool(
        why_unavailable(*controller_packages(yields=True))
    )
    no_gpu = "" if shutil.which("nvidia-smi") else "an NVIDIA GPU"
    return {
        "latency": Benchmark(),
        "inputs": Benchmark(lacks="" if find_spec("message_filters") else "ROS's message_filters"),
        "stop_latency": Benchmark(),
        "frozen_subscriber": Benchmark(),
        "call_latency": Benchmark(),
        "two_robots": Benchmark(),
        "real_stops": Benchmark(lacks=no_ros2_control),
        "real_forward": Benchmark(lacks=no_ros2_control),
        "real_picks": Benchmark(lacks=no_ros2_control, study=True),
        "real_wipes": Benchmark(lacks=no_admittance, study=True),
        "payload": Benchmark(),
        "collisions": study,
        "growth": Benchmark(),
        "eval_speed": Benchmark(),
        "bag_reading": Benchmark(),
        "image_loss": Benchmark(),
        "round_trip": given("VLA_ROS_OPENPI_SOURCE", "a checkout of openpi"),
        "loader_speed": given(*lerobot),
        "gpu_check": Benchmark(lacks=no_gpu),
        "openvla_memory": given("VLA_ROS_OPENVLA_FILES", "openvla-7b's small files"),
        "openvla_quantization": given("VLA_ROS_OFT_CHECKPOINT", "a fine-tuned OFT", study=True),
        "planner_speed": Benchmark(study=True),
        **dict.fromkeys(("tasks", "robustness", "cartesian", "campaign", "soak"), study),
        **dict.fromkeys(("remote_delay", "planner_scenes", "force", "mistakes"), study),
        "openvla_force": study,
        **dict.fromkeys(("metaworld_suite", "metaworld_gripper", "frameskip"), on_metaworld),
        "lerobot_force": given(*lerobot, study=True),
        "lerobot_speed": Benchmark(
            lacks=no_gpu or ("" if find_spec("lerobot") else "lerobot in this Python")
        ),
        "lerobot_act": given(*lerobot, study=True),
    }


def run(name, arguments):
    return subprocess.run([sys.executable, HERE / f"{name}.py", *arguments], check=False).returncode


def main():
    known, asked = benchmarks(), sys.argv[1:]
    if asked and asked[0] in known:
        sys.exit(run(asked[0], asked[1:] or filter(None, known[asked[0]].arguments)))
    if asked not in ([], ["--all"]):
        sys.exit(f"{__doc__}\nThe benchmarks: {', '.join(known)}")
    outcomes = {}
    for name, benchmark in known.items():
        if benchmark.study and not asked:
            outcomes[name] = "not run: a study, for --all"
        elif benchmark.lacks:
            outcomes[name] = f"not run: it needs {benchmark.lacks}"
        else:
            print(f"\n== {name}", flush=True)
            outcomes[name] = "FAILED" if run(name, benchmark.arguments) else "ran"
    print("", *(f"{name:<22}{outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit("FAILED" in outcomes.values())


if __name__ == "__main__":
    main()
