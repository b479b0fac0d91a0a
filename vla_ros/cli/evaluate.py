"""`vla-ros eval`."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, aligned, progress
from vla_ros.errors import RecordingError
from vla_ros.launching.description import given
from vla_ros.parameter_file import DEFAULT_CONFIG

if TYPE_CHECKING:
    from vla_ros.evaluation.batch import Evaluation
    from vla_ros.evaluation.metrics import Figures

_SUMMARY_VERSION = 1


def evaluate(
    paths: options.Bags,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="A new folder for the report, its JSON and the predictions."),
    ] = None,
    instruction: Annotated[
        str, Option(metavar="TEXT", help="The task in words. Default: the bag's.")
    ] = "",
    delay_ms: options.DelayMs = 0,
    frame_loss: Annotated[
        float,
        Option(min=0, max=1, metavar="SHARE", help="Drop this share of each camera's frames."),
    ] = 0.0,
    seed: Annotated[
        int, Option(min=0, metavar="N", help="Seeds frame loss, and a policy that samples.")
    ] = 0,
    compare: Annotated[
        str, Option(metavar="NAME", help="A second checkpoint, to show beside the first.")
    ] = "",
    bounds: Annotated[
        list[str] | None,
        Option(
            "--max", metavar="KEY=VALUE", help="Exit with 1 if that figure is higher; repeatable."
        ),
    ] = None,
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    server_python: options.ServerPython = None,
    namespace: options.BagNamespace = "/",
    as_json: options.Json = False,
) -> None:
    """Score a policy on bags, without ROS.

    The bags pass through the same sampling and motion code as a live robot's topics.
    """
    options.check_new_folder(out)
    # As `accelerate launch` does. The last digits of a model on a CPU depend on its threads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from vla_ros.config import load_config
    from vla_ros.distributed import ProcessGroup
    from vla_ros.evaluation import checks, metrics
    from vla_ros.evaluation.batch import evaluate_all
    from vla_ros.evaluation.offline import Conditions
    from vla_ros.evaluation.predictions import write_predictions
    from vla_ros.recordings.bag_folders import find_bags

    overrides = options.policy_overrides(policy, checkpoint, preset, option, device, server_python)
    settings = load_config(config, given(overrides), namespace)
    limits, bags = checks.parse_bounds(bounds or ()), find_bags(paths)
    if out is not None:
        from vla_ros.evaluation.report.page import write_report

        out.mkdir(parents=True, exist_ok=True)

    conditions = Conditions(instruction, delay_ms * 1_000_000, frame_loss, seed)
    group = ProcessGroup(settings.device)
    compared = [settings.model_copy(update={"checkpoint": compare})] if compare else []
    with progress() as bars:
        bars.disable = group.rank > 0
        evaluations = [
            evaluate_all(bags, c, conditions, group, bars) for c in (settings, *compared)
        ]
    if group.rank > 0:
        return
    evaluations = _on_the_same_bags(evaluations)
    failures = evaluations[0].failures
    if not evaluations[0].results:
        raise RecordingError("\n".join(f"Cannot evaluate {f.path}: {f.error}" for f in failures))

    runs = [metrics.figures(evaluation.results, settings) for evaluation in evaluations]
    failed = checks.failed_checks(runs[0], limits, len(failures))
    summary = {"version": _SUMMARY_VERSION, "checkpoint": settings.checkpoint, **asdict(runs[0])}
    summary |= {"failed_bags": [asdict(f) for f in failures], "failed_checks": failed}
    if compare:
        summary["compared"] = {"checkpoint": compare, **asdict(runs[1])}
    output = Output(as_json)
    output.say("\n".join([*_describe(evaluations, runs), *(f"FAILED: {f}" for f in failed)]))
    if out is not None:
        (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
        write_report(out / "report.html", evaluations, runs, settings, conditions, failed)
        for folder, evaluation in zip(("predictions", "compared"), evaluations, strict=False):
            (out / folder).mkdir()
            for number, result in enumerate(evaluation.results):
                name = f"{number:03d}_{Path(result.path).resolve().stem[:100]}"
                write_predictions(out / folder / name, result)
        output.say(f"Wrote {out / 'report.html'}, with summary.json and the predictions beside it.")
    output.figures(summary)
    if failed:
        raise Exit(1)


def _on_the_same_bags(evaluations: Sequence["Evaluation"]) -> list["Evaluation"]:
    """A comparison is fair only on the bags that both checkpoints could read."""
    failures = {failure.path: failure for each in evaluations for failure in each.failures}
    return [
        replace(
            each,
            results=[result for result in each.results if result.path not in failures],
            failures=list(failures.values()),
        )
        for each in evaluations
    ]


def _describe(evaluations: Sequence["Evaluation"], runs: Sequence["Figures"]) -> list[str]:
    from vla_ros.evaluation import summary

    names = [evaluation.label for evaluation in evaluations]
    table = [["", *names], *([row.label, *row.values] for row in summary.rows(runs))]
    lines = aligned(table, "<" * len(table[0]))
    for name, run in zip(names, runs, strict=True):
        moved = ", ".join(f"{k} {summary.number(v.arm)}" for k, v in run.influence.items())
        lines += ["", f"{name}:", *(f"  {text}" for _, text in summary.findings(run))]
        lines += [f"  The arm's targets move without an input by: {moved}."] * bool(moved)
        lines += [f"  Lost: {count} {why}." for why, count in run.lost.items()]
    lines += [f"Warning, {bag.path}: {text}" for bag in runs[0].bags for text in bag.warnings]
    return lines + [f"Left out {each.path}: {each.error}" for each in evaluations[0].failures]
