"""Where a verb's words go. With --json, standard output holds one object and nothing else."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.progress import Progress


class Output:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def say(self, text: str) -> None:
        print(text, file=sys.stderr if self._as_json else sys.stdout, flush=True)

    def figures(self, figures: Mapping[str, Any]) -> None:
        if self._as_json:
            print(json.dumps(figures))


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a bag cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def progress() -> Progress:
    return Progress(console=Console(stderr=True))


def describe_tally(tally: Mapping[str, float]) -> str:
    rare = "".join(
        f"{key.replace('_', ' ')} {tally[key]}, "
        for key in ("wrong_target", "overtravel")
        if tally[key]
    )
    return (
        f"{tally['successes']} of {tally['episodes']} succeeded "
        f"({tally['successes'] / tally['episodes']:.1%}); wrong block {tally['wrong_object']}, "
        f"{rare}faults {tally['faults']}, trajectories rejected {tally['rejected_trajectories']}.\n"
        f"Peak commanded acceleration {tally['peak_acceleration']:.1f} rad/s², "
        f"at seams {tally['peak_seam_acceleration']:.1f}."
    )
