"""How much each step matters, and the draw that keeps a share of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Contract
from vla_ros.training.loader.entry import StoredEpisode, importance_input_type
from vla_ros.training.loader.events import force_events, gripper_transitions

_log = logging.getLogger(__name__)
# The weight of a step without motion, where one with the episode's mean motion adds 1. A pause is
# seldom drawn, but a policy must see some.
_MIN_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Importance:
    """For each step of an episode, its weight in the draw and whether it is a key frame."""

    weights: NDArray[np.float32]
    key: NDArray[np.bool_]

    def draw(
        self, candidates: NDArray[np.int64], share: float, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """Choose the steps of an episode that one epoch uses, and return them in order.

        Every key frame is chosen. Candidates are then drawn by weight, until the total is `share`
        of their number.
        """
        keys, others = np.flatnonzero(self.key), candidates[~self.key[candidates]]
        wanted = max(round(share * len(candidates)), 1) - len(keys)
        # Sorting by exponential noise over weight gives a weighted draw without replacement.
        order = np.argsort(rng.exponential(size=len(others)) / self.weights[others])
        return np.sort(np.concatenate([keys, others[order[: max(wanted, 0)]]]))


def importances(episodes: Sequence[StoredEpisode], contract: Contract) -> list[Importance]:
    """Return each episode's step weights, by how much the actions change, and its key frames.

    The episodes are read twice: first for the range of each action column, then to weigh them.
    """
    if contract.action.space == "undeclared" and not any(each.grippers for each in episodes):
        _log.warning(
            "No action column is known to be a gripper, so `keep` may drop a grasp. If there is "
            "one, give a config, or gripper_range if it is the last column."
        )
    low, high = np.full((2, contract.action.dimensions), [[np.inf], [-np.inf]])
    for episode in episodes:
        cues, steps = _read(episode, contract)
        commands = cues["command"][steps]
        low, high = np.minimum(low, commands.min(axis=0)), np.maximum(high, commands.max(axis=0))
    ranges, arms = high - low, contract.action.arms
    # A gripper that is never used has only its noise for a range.
    for arm, end in zip(arms, accumulate(arm.dimensions for arm in arms), strict=True):
        if arm.gripper:
            ranges[end - 1] = abs(arm.gripper.closed - arm.gripper.open)
    return [_weigh(*_read(each, contract), each.grippers, ranges) for each in episodes]


def _read(episode: StoredEpisode, contract: Contract) -> tuple[NDArray[Any], NDArray[np.int64]]:
    with episode.opened() as file:
        cues = episode.read(file, "cues", importance_input_type(contract), 0, episode.rows)
        return cues, episode.read(file, "steps", "<i8", 0, episode.steps)


def _weigh(
    cues: NDArray[Any], steps: NDArray[np.int64], grippers: list[int], ranges: NDArray[Any]
) -> Importance:
    commands = cues["command"][steps]
    # A floor on the range keeps a joint that shows only noise from counting like one that moves.
    changes = np.diff(commands, axis=0, prepend=commands[:1]) / np.maximum(ranges, 0.1)
    change = np.linalg.norm(np.delete(changes, grippers, axis=1), axis=1)
    weights = _MIN_WEIGHT + change / (change.mean() or 1)
    key = force_events(cues["force_change_n"][steps])
    for column in grippers:
        key |= gripper_transitions(commands[:, column], ranges[column])
    return Importance(weights.astype(np.float32), key)
