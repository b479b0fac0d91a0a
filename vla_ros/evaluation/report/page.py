"""Fills the report's template."""

from collections.abc import Sequence
from pathlib import Path

from vla_ros.config import Config
from vla_ros.evaluation import summary
from vla_ros.evaluation.batch import Evaluation
from vla_ros.evaluation.metrics import Figures
from vla_ros.evaluation.offline import Conditions
from vla_ros.evaluation.report import plots
from vla_ros.pages import fill_page, plot_style

# Only the worst bags and decisions are drawn, so that the page's size stays bounded.
_PLOTTED_BAGS = 8
_SHOWN_MOMENTS = 6


def write_report(
    path: Path,
    evaluations: Sequence[Evaluation],
    runs: Sequence[Figures],
    config: Config,
    conditions: Conditions,
    failed_checks: Sequence[str],
) -> None:
    """Write the HTML report to `path`.

    Args:
        path: The file to write.
        evaluations: One checkpoint's results, and perhaps a second's to compare them with.
        runs: The figures of each of those.
        config: The robot.
        conditions: How the bags were played.
        failed_checks: A sentence for each `--max` bound that was not met.
    """
    subject, labels = evaluations[0], [evaluation.label for evaluation in evaluations]
    short = ["A", "B"] if len(labels) > 1 else ["policy"]
    by_path = [{result.path: result for result in each.results} for each in evaluations]
    worst_first = sorted(runs[0].bags, key=lambda bag: -(bag.mae or 0))
    moments = [(result, moment) for result in subject.results for moment in result.moments]
    moments = sorted(moments, key=lambda pair: -pair[1].error)[:_SHOWN_MOMENTS]
    with plot_style():
        horizon = plots.horizon(runs, short)
        chunks = [plots.chunk(result, moment.decision) for result, moment in moments]
        bag_plots = [
            plots.bag([each[bag.path] for each in by_path], short, config)
            for bag in worst_first[:_PLOTTED_BAGS]
        ]

    values = {
        "labels": labels,
        "short": short,
        "runs": runs,
        "rows": summary.rows(runs),
        "findings": [summary.findings(run) for run in runs],
        "failed_checks": failed_checks,
        "failures": subject.failures,
        "conditions": conditions,
        "bags": worst_first,
        "rival": {bag.path: bag for bag in runs[-1].bags},
        "horizon": horizon,
        "bag_plots": bag_plots,
        "moments": [(*pair, plot) for pair, plot in zip(moments, chunks, strict=True)],
    }
    fill_page(path, __package__, values, number=summary.number)
