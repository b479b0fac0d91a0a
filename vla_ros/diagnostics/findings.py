"""One thing that an examination has found."""

from dataclasses import dataclass
from typing import Literal

Check = Literal[
    "topic",
    "qos",
    "loss",
    "rate",
    "clock",
    "message",
    "joints",
    "units",
    "pose",
    "force",
    "controller",
    "gripper",
    "checkpoint",
    "model",
]


@dataclass(frozen=True)
class Finding:
    """`text` and `cure` are whole sentences. A `note` is worth knowing, but stops nothing."""

    check: Check
    text: str
    cure: str = ""
    note: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.cure}".strip()


def sentence(text: object) -> str:
    """Return an error's words with one full stop."""
    words = str(text).strip()
    return words if words.endswith((".", "?")) else f"{words}."


def duration(seconds: float) -> str:
    if abs(seconds) >= 2 * 86_400:
        return f"{seconds / 86_400:.0f} days"
    return f"{seconds:.1f} s" if abs(seconds) >= 0.9995 else f"{1000 * seconds:.0f} ms"
