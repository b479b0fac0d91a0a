"""Temperature scaling, and the figures that say whether probabilities can be trusted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from vla_ros.planner.calibration import TEMPERATURES, fit_temperature, scaled
from vla_ros.planner.scores import calibration


def test_with_two_answers_it_divides_the_logits():
    logits = np.array([2.0, -1.5])
    assert scaled(softmax(logits)[0], 2.5, 2) == pytest.approx(softmax(logits / 2.5)[0])


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(0, 1), st.floats(0, 1), st.floats(*TEMPERATURES), st.integers(2, 1000))
def test_the_order_stays_and_a_guess_stays_a_guess(one, other, temperature, answers):
    low, high = (scaled(each, temperature, answers) for each in sorted((one, other)))
    assert 0 <= low <= high <= 1
    assert scaled(1 / answers, temperature, answers) == pytest.approx(1 / answers)


def test_the_temperature_of_an_overconfident_model_is_found():
    rng = np.random.default_rng(0)
    odds = rng.uniform(0, 4, 5000)
    right, said = (rng.random(5000) < expit(odds)).tolist(), expit(3 * odds).tolist()
    temperature = fit_temperature(said, right, 2)
    assert temperature == pytest.approx(3, rel=0.1)
    assert calibration(said, right)["expected_error"] > 0.1
    assert calibration([scaled(p, temperature, 2) for p in said], right)["expected_error"] < 0.02


def test_a_few_right_answers_do_not_make_it_certain():
    temperature = fit_temperature([1.0] * 8, [True] * 8, 2)
    assert scaled(1.0, temperature, 2) == pytest.approx(0.9, abs=1e-3)


def test_a_model_that_is_sure_and_no_better_than_a_coin_becomes_unsure():
    temperature = fit_temperature([0.98] * 100, [True] * 52 + [False] * 48, 2)
    assert scaled(0.98, temperature, 2) == pytest.approx(0.52, abs=0.005)


def test_the_figures_of_a_worked_example():
    figures = calibration([0.55, 0.92, 0.96, 1.0], [True, False, True, True])
    assert figures["expected_error"] == pytest.approx((0.45 + 0.88) / 4)
    assert figures["brier"] == pytest.approx((0.45**2 + 0.92**2 + 0.04**2) / 4)
    standing = {
        row["probability"]: (row["samples"], row["accuracy"]) for row in figures["at_least"]
    }
    assert (standing[0.5], standing[0.9], standing[0.95]) == ((4, 0.75), (3, 2 / 3), (2, 1))
