"""How well decisions agree with their labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from vla_ros.planner.vocabulary import Decision

INVALID = "(invalid)"
# The values of min_probability that a score reports on.
_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# Equally wide, from 0 to 1.
_CALIBRATION_BINS = 10


def score(
    words: Mapping[str, Sequence[str]], truths: Sequence[Decision], given: Sequence[Decision]
) -> dict[str, Any]:
    """Return accuracies, F1 and confusion, under the keys in docs/reference/command-line.md.

    Args:
        words: The words of each part of an answer.
        truths: Each sample's label.
        given: Each sample's decision. An empty one is wrong in every part.
    """
    whole = [
        (", ".join(truth.values()), ", ".join(decision.values()))
        for truth, decision in zip(truths, given, strict=True)
    ]
    parts = {}
    for part, own in words.items():
        pairs = [(a[part], b.get(part, INVALID)) for a, b in zip(truths, given, strict=True)]
        counts = Counter(pairs)
        confusion = {true: {said: counts[true, said] for said in (*own, INVALID)} for true in own}
        f1 = {word: _f1(confusion, word) for word in own}
        parts[part] = {**_accuracies(pairs), "f1": f1, "confusion": confusion}
    invalid = sum(not decision for decision in given)
    return {"samples": len(whole), **_accuracies(whole), "invalid": invalid, "parts": parts}


def calibration(probabilities: Sequence[float], right: Sequence[bool]) -> dict[str, Any]:
    """Return how well each answer's probability tells whether it is right.

    Returns:
        `expected_error`: the gap between mean probability and accuracy in each tenth of the
        range, weighted by its samples. `brier`: the mean squared gap, sample by sample.
        `at_least`: for some probabilities, how many answers reach it, and their accuracy.
    """
    pairs = list(zip(probabilities, right, strict=True))
    gaps = [0.0] * _CALIBRATION_BINS
    for probability, is_right in pairs:
        gaps[min(int(probability * len(gaps)), len(gaps) - 1)] += probability - is_right
    at_least = []
    for threshold in _THRESHOLDS:
        standing = [is_right for probability, is_right in pairs if probability >= threshold]
        accuracy = sum(standing) / len(standing) if standing else None
        at_least.append({"probability": threshold, "samples": len(standing), "accuracy": accuracy})
    return {
        "expected_error": sum(map(abs, gaps)) / len(pairs),
        "brier": sum((probability - is_right) ** 2 for probability, is_right in pairs) / len(pairs),
        "at_least": at_least,
    }


def _accuracies(pairs: Sequence[tuple[str, str]]) -> dict[str, float]:
    commonest = max(Counter(true for true, _ in pairs).values())
    right = sum(true == said for true, said in pairs)
    return {"accuracy": right / len(pairs), "majority_accuracy": commonest / len(pairs)}


def _f1(confusion: Mapping[str, Mapping[str, int]], word: str) -> float | None:
    """Return None for a word that was neither true nor said."""
    total = sum(confusion[word].values()) + sum(row[word] for row in confusion.values())
    return 2 * confusion[word][word] / total if total else None
