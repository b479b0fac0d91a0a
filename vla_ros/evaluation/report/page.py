"""Fills the report's template. Jinja escapes every text, so a bag's words stay words."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import jinja2

from vla_ros.config import Config
from vla_ros.evaluation import summary
from vla_ros.evaluation.batch import Evaluation
from vla_ros.evaluation.metrics import Figures
from vla_ros.evaluation.offline import Conditions
from vla_ros.evaluation.report import plots

_PLOTTED_BAGS = 8
_MOMENTS = 6


def write_report(
    path: Path,
    evaluations: Sequence[Evaluation],
    runs: Sequence[Figures],
    config: Config,
    conditions: Conditions,
    failed_checks: Sequence[str],
) -> None:
    """`runs` are the figures of `evaluations`. The first is the subject, and a second its rival."""
    subject, labels = evaluations[0], [evaluation.checkpoint for evaluation in evaluations]
    short = ["A", "B"] if len(labels) > 1 else ["policy"]
    by_path = [{result.path: result for result in each.results} for each in evaluations]
    worst_first = sorted(runs[0].bags, key=lambda bag: -(bag.mae or 0))
    moments = [(result, moment) for result in subject.results for moment in result.moments]
    moments = sorted(moments, key=lambda pair: -pair[1].error)[:_MOMENTS]
    with plots.style():
        horizon = plots.horizon(runs, short)
        chunks = [plots.chunk(result, moment.decision) for result, moment in moments]
        bag_plots = [
            plots.bag([each[bag.path] for each in by_path], short, config)
            for bag in worst_first[:_PLOTTED_BAGS]
        ]

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"number": summary.number, "png": _data_url}
    page = environment.get_template("page.html").render(
        labels=labels,
        short=short,
        runs=runs,
        rows=summary.rows(runs),
        findings=[summary.findings(run) for run in runs],
        failed_checks=failed_checks,
        failures=subject.failures,
        conditions=conditions,
        bags=worst_first,
        rival={bag.path: bag for bag in runs[-1].bags},
        horizon=horizon,
        bag_plots=bag_plots,
        moments=[(*pair, plot) for pair, plot in zip(moments, chunks, strict=True)],
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"
