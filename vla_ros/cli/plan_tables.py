"""A planner's scores, as text."""

from collections.abc import Mapping
from typing import Any

from vla_ros.cli.output import aligned


def score_tables(figures: Mapping[str, Any]) -> str:
    """Return accuracy, each part's confusion, and what each `min_probability` would let stand."""
    lines = [f"{figures['samples']} samples: {_accuracy(figures)}, invalid {figures['invalid']}."]
    for name, part in figures["parts"].items():
        said = list(next(iter(part["confusion"].values())))
        rows = [["true \\ said", *said, "F1"]]
        for word, counts in part["confusion"].items():
            f1 = part["f1"][word]
            rows.append([word, *map(str, counts.values()), "-" if f1 is None else f"{f1:.2f}"])
        lines += ["", f"{name}: {_accuracy(part)}"]
        lines += aligned(rows, ">" * len(rows[0]))

    calibration = figures["calibration"]
    heading = f"Expected calibration error {calibration['expected_error']:.3f}"
    if raw := figures.get("raw_calibration"):
        heading += f" (before calibration {raw['expected_error']:.3f})"
    rows = [["min_probability", "answers that stand", "their accuracy"]]
    for row in calibration["at_least"]:
        accuracy = "-" if row["accuracy"] is None else f"{row['accuracy']:.1%}"
        rows.append([f"{row['probability']:g}", str(row["samples"]), accuracy])
    return "\n".join([*lines, "", heading, *aligned(rows, ">>>")])


def _accuracy(of: Mapping[str, float]) -> str:
    return f"accuracy {of['accuracy']:.1%}, majority answer {of['majority_accuracy']:.1%}"
