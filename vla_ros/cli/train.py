"""`vla-ros train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, progress
from vla_ros.errors import CheckpointError
from vla_ros.launching.description import given
from vla_ros.parameter_file import DEFAULT_CONFIG


def train(
    paths: Annotated[list[Path], Argument(help="Bags, or folders of bags.")],
    out: Annotated[Path, Option(help="A new folder for the checkpoint.")],
    steps: Annotated[int, Option(min=1, help="Optimiser steps, of 64 samples each.")] = 6000,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="Seeds weights and batches.")] = 0,
    config: options.ConfigName = DEFAULT_CONFIG,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Train a `compact` policy on demonstrations."""
    from vla_ros.config import load_config
    from vla_ros.recordings.bags import find_bags

    settings = load_config(config, given({"device": device}))
    bags, out = find_bags(paths), out.resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CheckpointError(f"{out} exists already. Give a new folder as --out.")
    out.parent.mkdir(parents=True, exist_ok=True)

    from vla_ros.training import train as training

    with progress() as bars:
        result = training.train(bags, settings, out, steps, seed, bars)
    output = Output(as_json)
    output.say(f"Trained on {result.samples} samples to a loss of {result.loss:.3f}. Wrote {out}.")
    output.figures({**asdict(result), "checkpoint": str(out)})
