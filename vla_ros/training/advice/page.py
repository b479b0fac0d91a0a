"""The advice as one HTML page."""

from collections.abc import Sequence
from pathlib import Path

from vla_ros.pages import fill_page
from vla_ros.training.advice.advice import LABELS, Advice
from vla_ros.training.advice.plots import draw


def write_page(path: Path, advice: Advice, sources: Sequence[Path]) -> None:
    own = {
        "choices": {LABELS[name]: choice for name, choice in advice.choices.items()},
        "plots": draw(advice),
        "sources": sources,
    }
    fill_page(path, __package__, advice.figures() | own)
