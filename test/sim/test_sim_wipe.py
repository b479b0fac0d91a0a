"""The wipe task, and the imitated admittance controller that it runs on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from vla_ros.config import load_config
from vla_ros.evaluation.simulated.lockstep import run_episode
from vla_ros.launching.description import STIFF, given, with_task_checkpoint
from vla_ros.policies.loading import load_for_robot
from vla_ros.sim.admittance import AdmittanceController
from vla_ros.sim.cell import FINGER_CLOSED_M, Cell, load_model
from vla_ros.sim.scene import evaluation_scene

WIPE = {"simulation.task": "wipe"}


def test_the_imitation_yields_as_the_real_admittance_controller_did():
    trace = np.load(Path(__file__).with_name("controller_traces") / "admittance.npz")
    references, wrenches, real = (trace[k].astype(float) for k in ("reference", "wrench", "offset"))
    imitation = AdmittanceController(load_model())
    cycles = zip(references[1:], wrenches, strict=False)
    offsets = [imitation.update(joints, wrench, 0.002) - joints for joints, wrench in cycles]
    assert np.abs(real).max() > 0.03
    np.testing.assert_allclose(offsets, real[1:], atol=2e-5, rtol=0)


@pytest.mark.parametrize(("depth_m", "wipes"), [(-0.002, False), (0.0005, False), (0.004, True)])
def test_a_spot_comes_off_only_under_pressure(depth_m, wipes):
    scene = evaluation_scene(0, 0, task="wipe")
    above_m = np.array([*scene.props[0], scene.panel_height_m + 0.015])
    cell = Cell(replace(scene, tool_m=above_m, panel_slope_rad=0.0))
    start = cell.positions[:6]
    end = cell.joints_for(above_m - [0, 0, 0.003 + depth_m], start)
    for share in np.minimum(np.linspace(0, 1.5, 300), 1):
        cell.step(start + share * (end - start), FINGER_CLOSED_M)
    assert ("spot_3" not in cell.panel.spots_left) == wipes
    assert {"spot_0", "spot_6"} <= cell.panel.spots_left.keys()


def test_the_task_makes_the_arm_yield_unless_it_is_to_be_stiff():
    for overrides, yields in (WIPE, True), ({**WIPE, **STIFF}, False), ({}, False):
        config = load_config(overrides=given(with_task_checkpoint("ur5e_sim", overrides)))
        assert config.arm.yields == yields


def test_the_shipped_checkpoint_wipes_gently():
    config = load_config(overrides=with_task_checkpoint("ur5e_sim", WIPE))
    outcome = run_episode(load_for_robot(config), config, 0)
    assert outcome.result == "success"
    assert 5 < outcome.peak_force_n < 35
