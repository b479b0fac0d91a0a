"""pip's Pinocchio is the one that loads, whatever comes before it on the search paths."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from vla_ros.kinematics import pinocchio_import

PROGRAM = """
from vla_ros.kinematics.pinocchio_import import pinocchio
print(pinocchio.__file__, pinocchio.SE3.Identity().translation.sum())
"""


def run_shadowed(folder, program):
    """Put a package that cannot load, and libraries that lack every symbol, ahead of pip's."""
    for name in ("pinocchio", "eigenpy", "coal"):
        (folder / f"{name}.py").write_text("raise ImportError('built for NumPy 1')")
    for name in ("libeigenpy.so", "libcoal.so", "libpinocchio_default.so"):
        shutil.copy(np.random.mtrand.__file__, folder / name)
    environment = dict(os.environ)
    for key in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        environment[key] = os.pathsep.join(filter(None, (str(folder), environment.get(key))))
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_another_build_on_both_paths_is_passed_over(tmp_path):
    if "cmeel.prefix" not in pinocchio_import.pinocchio.__file__:
        pytest.skip("Pinocchio is not pip's")
    result = run_shadowed(tmp_path, PROGRAM)
    assert result.stdout.split() == [pinocchio_import.pinocchio.__file__, "0.0"], result.stderr


def test_without_pips_the_error_has_the_cure(tmp_path):
    without = "import sys; sys.path = [p for p in sys.path if 'cmeel.prefix' not in p]"
    last_line = run_shadowed(tmp_path, without + PROGRAM).stderr.splitlines()[-1]
    assert "built for NumPy 1" in last_line
    assert "pip install" in last_line
