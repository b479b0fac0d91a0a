"""The advice as one HTML page that needs no other file and no network."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import jinja2

from vla_ros.training.advice.advice import LABELS, Advice
from vla_ros.training.advice.plots import draw


def write_page(path: Path, advice: Advice, sources: Sequence[Path]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("page.html").render(
        advice.figures(),
        choices={LABELS[name]: choice for name, choice in advice.choices.items()},
        plots={name: b64encode(png).decode() for name, png in draw(advice).items()},
        sources=sources,
    )
    path.write_text(page, encoding="utf-8", errors="replace")
