"""Sets whole episodes aside, since frames of one episode look alike."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from vla_ros.errors import RecordingError
from vla_ros.planner.labelled import Sample

# With fewer, a single scene would decide the calibration.
MIN_HELD_OUT_EPISODES = 2
# How many random choices are tried for one that has every word on both sides.
_TRIES = 200


def split(
    samples: Sequence[Sample], words: Mapping[str, Sequence[str]], share: float, seed: int
) -> tuple[list[Sample], list[Sample]]:
    """Return the samples to train on, and those to calibrate on. Each side has every word.

    Args:
        samples: All must name their episode.
        words: The vocabulary.
        share: Of the episodes, how many to hold out.
        seed: Chooses them.
    """
    _check_episodes(samples)
    episodes = sorted({sample.episode for sample in samples})
    count = max(round(share * len(episodes)), MIN_HELD_OUT_EPISODES)
    if 2 * count > len(episodes) + 1:
        raise RecordingError(
            f"The set has {len(episodes)} episodes, which is too few to hold {count} out and train "
            "on the rest. Record more."
        )
    having: dict[tuple[str, str], set[str]] = {
        (part, word): set() for part, own in words.items() for word in own
    }
    for sample in samples:
        for pair in sample.truth.items():
            having[pair].add(sample.episode)
    chooser = random.Random(seed)
    for _ in range(_TRIES):
        aside = set(chooser.sample(episodes, count))
        if all(own & aside and own - aside for own in having.values()):
            return (
                [sample for sample in samples if sample.episode not in aside],
                [sample for sample in samples if sample.episode in aside],
            )
    (part, word), own = min(having.items(), key=lambda item: len(item[1]))
    raise RecordingError(
        f"The {part} is '{word}' in {len(own)} of the set's episodes, which is too few both to "
        "learn it and to calibrate it. Add episodes that have it, or leave the word out."
    )


def _check_episodes(samples: Sequence[Sample]) -> None:
    showing: dict[tuple[Path, ...], set[str]] = defaultdict(set)
    for sample in samples:
        if not sample.episode:
            raise RecordingError(
                f"The sample of {sample.images[0]} names no episode. Give each sample an "
                '"episode", the same for all scenes of one attempt, to hold whole ones out.'
            )
        showing[tuple(sample.images)].add(sample.episode)
    for images, episodes in showing.items():
        if len(episodes) > 1:
            first, second, *_ = sorted(episodes)
            raise RecordingError(
                f"{images[0]} is in the episodes '{first}' and '{second}', so it could be both "
                "trained on and held out. Give its samples one episode."
            )
