"""A handful of benchmarks/collisions.py's scenarios, and that its judge sees what it must."""

from dataclasses import replace

import numpy as np
import pytest
from campaign.collisions.contacts import Judge
from campaign.collisions.run import failure, verdicts_of
from campaign.collisions.scene import Obstacle, scene_for

# Stretched straight up, so that the housing of the second wrist is on top.
UPRIGHT = np.array([[0, -np.pi / 2, 0, -np.pi / 2, 0, 0, 0]])
SEEDS = {"floor": 18, "obstacle": 22, "self": 30, "twin": 150}


@pytest.mark.parametrize("checking", [True, False])
def test_each_aim_is_hit_only_with_the_checking_off(checking):
    verdicts = list(verdicts_of(sorted(SEEDS.values()), checking))
    assert {verdict.aim: verdict.seed for verdict in verdicts} == SEEDS
    for verdict in verdicts:
        assert not verdict.error
        assert verdict.moved_rad > 0.05
        assert verdict.aim in verdict.nearest_m
        assert bool(verdict.collisions) != checking, failure(verdict)


@pytest.mark.parametrize("gap_m", [-0.001, 0.001, 0.03])
def test_the_judge_measures_from_a_thin_plate_to_a_geom_that_is_only_for_the_cameras(gap_m):
    top_m, half_m = 0.1625 + 0.425 + 0.3922 + 0.0997 + 0.04, np.array([0.05, 0.05, 0.0002])
    position_m = np.array([0, 0.1333, top_m + gap_m + half_m[2]])
    plate = Obstacle("plate", position_m, np.zeros(3), half_m)
    distances_m = Judge(replace(scene_for(0), obstacles=(plate,))).distances(UPRIGHT)
    assert distances_m["obstacle", "obstacle_0_plate", "wrist_2"] == pytest.approx(gap_m, abs=1e-5)
