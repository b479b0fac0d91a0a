"""`vla-ros export`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, progress, remark
from vla_ros.errors import RecordingError
from vla_ros.parameter_file import DEFAULT_CONFIG


def export(
    paths: options.Bags,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the dataset.")],
    config: options.ConfigName = DEFAULT_CONFIG,
    outcomes: options.OutcomeList = None,
    in_state: Annotated[
        list[str] | None,
        Option(
            metavar="SENSOR",
            help="Append this sensor to the state, where LeRobot's policies read it: force for "
            "its mean, or force:mean,last. Repeatable; other sensors are left out.",
        ),
    ] = None,
    namespace: options.BagNamespace = "/",
    as_json: options.Json = False,
) -> None:
    """Convert bags to a LeRobot v3.0 dataset."""
    from vla_ros.config import load_config
    from vla_ros.recordings.bag_folders import find_bags
    from vla_ros.recordings.outcomes import Outcomes
    from vla_ros.training import export as exporting

    settings = load_config(config, namespace=namespace)
    if os.path.lexists(out):
        raise RecordingError(f"{out} exists already. Give a new folder as --out.")
    bags, not_found = [], {}
    for path in paths:
        try:
            bags += find_bags([path])
        except RecordingError as error:
            not_found[str(path)] = str(error)
    if not bags:
        raise RecordingError(exporting.describe_skipped(not_found))

    with progress() as bars:
        track = partial(bars.track, description="Exporting")
        try:
            result = exporting.export(
                bags, settings, out, track, Outcomes.parse(outcomes), in_state or ()
            )
        except OSError as error:
            raise RecordingError(
                f"Cannot write {out}: {error.strerror or error}. Nothing of it was kept."
            ) from error
    result.skipped |= not_found
    if result.skipped:
        remark(f"Skipped:\n{exporting.describe_skipped(result.skipped)}")
    counts = ", ".join(f"{count} {word!r}" for word, count in result.outcomes.items())
    output = Output(as_json)
    output.lines(result.report.lines())
    output.say(
        f"Wrote {out}: episodes {result.episodes} ({counts}), skipped {len(result.skipped)}; "
        f"{result.frames} frames at {result.fps} Hz, {result.repeated} of them repeats of the one "
        "before."
    )
    figures = {key: value for key, value in vars(result).items() if key != "report"}
    output.figures({**figures, **result.report.figures(), "out": str(out)})
