"""Temperature scaling of the probability that a planner gives its own answer.

The answer's log-odds are measured from those of a guess, and divided by the temperature. With two
answers that is the usual scaling of logits. With more, it too never changes the answer.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from vla_ros.arrays import Array

# At the lower end a timid model's log-odds are multiplied by 4. At the upper, all is a guess.
TEMPERATURES = (0.25, 1000.0)
# Keeps the log-odds of a probability of 0 or 1 finite.
_MARGIN = 1e-12


def scaled(probability: float, temperature: float, answers: int) -> float:
    """Return the calibrated probability of one out of `answers` possible answers."""
    return float(expit(_log_odds(probability, temperature, answers)))


def fit_temperature(probabilities: Sequence[float], right: Sequence[bool], answers: int) -> float:
    """Return the temperature under which what happened is likeliest.

    One more right answer and one more wrong one are assumed, spread over all. Otherwise a model
    that got a few scenes right would be certain of every answer.

    Args:
        probabilities: What the model gave its answer to each held-out sample.
        right: Whether each answer was right.
        answers: How many answers the vocabulary has.
    """
    targets = (np.array(right) * len(right) + 1) / (len(right) + 2)

    def loss(log_temperature: float) -> float:
        odds = _log_odds(probabilities, np.exp(log_temperature), answers)
        return -float(np.mean(targets * log_expit(odds) + (1 - targets) * log_expit(-odds)))

    best = minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x
    return float(np.clip(np.exp(best), *TEMPERATURES))


def _log_odds(probabilities: ArrayLike, temperature: float, answers: int) -> Array:
    guess = logit(1 / answers)
    odds = logit(np.clip(probabilities, _MARGIN, 1 - _MARGIN))
    return np.asarray(guess + (odds - guess) / temperature)
