"""`vla-ros collect`."""

import os
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, progress
from vla_ros.errors import RecordingError
from vla_ros.launching.description import given


def collect(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the bags.")],
    task: options.Task = None,
    episodes: options.Episodes = 100,
    seed: options.Seed = 0,
    color: options.Color = None,
    as_json: options.Json = False,
) -> None:
    """Record simulated demonstrations by a script, one bag each."""
    from vla_ros.config import load_config
    from vla_ros.training.collect import collect_episode, episode_path

    task = load_config(overrides=given({"simulation.task": task})).simulation.task
    for number in range(episodes):
        if (path := episode_path(out, seed, number)).exists():
            raise RecordingError(f"{path} exists already. Give another --out or --seed.")
    out.mkdir(parents=True, exist_ok=True)

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each worker has one core
    workers = min(episodes, len(os.sched_getaffinity(0)))
    with get_context("spawn").Pool(workers) as pool, progress() as bars:
        failures = pool.imap_unordered(
            partial(collect_episode, out, seed, task=task, color=color or ""), range(episodes)
        )
        discarded = sum(bars.track(failures, episodes, description="Collecting"))
    output = Output(as_json)
    output.say(f"Wrote {episodes} bags to {out}; failed attempts discarded: {discarded}.")
    output.figures({"episodes": episodes, "discarded": discarded, "out": str(out)})
