"""Where a verb's words go. With --json, standard output holds one object and nothing else."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress


class Output:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def say(self, text: str) -> None:
        print(_printable_lines(text), file=sys.stderr if self._as_json else sys.stdout, flush=True)

    def lines(self, lines: Iterable[str]) -> None:
        """Print each as one line, whatever the names in it hold."""
        for line in lines:
            self.say(printable(line))

    def figures(self, figures: Mapping[str, Any]) -> None:
        if self._as_json:
            print(json.dumps(figures))


def remark(text: str) -> None:
    """Print a warning, an error or a word on progress."""
    print(_printable_lines(text), file=sys.stderr)


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a bag cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Return the lines of a table. `sides` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return [layout.format(*row).rstrip() for row in rows]


def progress(transient: bool = False) -> "Progress":
    """Transient bars leave nothing behind, on a terminal or in a log."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(
        console=console, transient=transient, disable=transient and not console.is_terminal
    )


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
    ) + (f" Peak force {tally['peak_force_n']:.0f} N." if "peak_force_n" in tally else "")
