"""`make gpu-check`, on a CPU and as on a host that has none of the robot's packages."""

import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from vla_ros.policies.openvla.network import Blocks

from support.paths import ROOT

ABSENT = ["rclpy", "cv2", "scipy", "rosbags", "mcap", "mujoco", "pinocchio", "peft", "accelerate"]


# The blocks are traced as for a GPU. Turning the traces into C++ would take a tenth of the whole
# suite's time, and a GPU gets other code in any case.
TRACE_ONLY = "import torch; torch.compiler.set_stance(force_backend='eager')"


def gpu_check(*arguments, absent=ABSENT, first="pass"):
    """Python takes a module whose entry is None for one that is not installed."""
    script = str(ROOT / "benchmarks/gpu_check.py")
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); {first}; "
        f"sys.path[0] = {str(ROOT / 'benchmarks')!r}; runpy.run_path({script!r}, None, '__main__')"
    )
    return subprocess.run(
        [sys.executable, "-c", program, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""},
    )


def test_every_check_passes_on_the_small_model():
    done = gpu_check("--small", first=TRACE_ONLY)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    for check in ("a swap gives what a fresh load does", "release and resume change nothing"):
        assert done.stdout.count(check) == 4
    assert done.stdout.endswith("\nPassed\n")


def test_a_missing_package_is_a_failure_with_its_cure():
    done = gpu_check(absent=["simplejpeg"])
    assert done.returncode == 1
    assert "pip install --no-index --find-links wheels simplejpeg" in done.stderr


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return lambda name: runpy.run_path(str(ROOT / f"benchmarks/{name}.py"))


def test_no_gpu_is_a_failure(benchmark_module, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu_check.py"])
    with pytest.raises(SystemExit, match="FAILED: torch finds no CUDA GPU"):
        benchmark_module("gpu_check")["main"]()


@pytest.mark.parametrize(
    ("fast", "cause"),
    [
        (None, "plain path"),
        (SimpleNamespace(accepts=lambda _: False), "plain path"),
        (SimpleNamespace(accepts=lambda _: True, blocks=Blocks()), "not compiled"),
        (SimpleNamespace(accepts=lambda _: True, blocks=None, captured=False), "no graph"),
    ],
)
def test_a_fallback_fails_the_table(benchmark_module, fast, cause):
    models, table = (
        benchmark_module("gpu_check_models"),
        benchmark_module("gpu_check_table")["Table"](),
    )
    policy = SimpleNamespace(
        contract=models["FINE_TUNED"], device=torch.device("cuda"), _fast=fast, _step=None
    )
    models["Probe"](policy, 1)
    with table.attempt("OFT", "running"):
        policy._step(None)
    assert table.failed
    assert cause in str(table)
