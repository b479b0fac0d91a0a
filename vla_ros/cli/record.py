"""`vla-ros record`."""

import os
import signal
import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output
from vla_ros.errors import ConfigError
from vla_ros.launching import isolation
from vla_ros.launching.description import given
from vla_ros.parameter_file import DEFAULT_CONFIG


def record(
    out: Annotated[Path, Option(help="The folder for the bags. Numbering continues in it.")],
    config: options.ConfigName = DEFAULT_CONFIG,
    episodes: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    instruction: Annotated[
        str | None, Option(help="The task, until one comes on vla/instruction.")
    ] = None,
    manual: Annotated[
        bool, Option("--manual", help="Mark episodes with Enter, and not by vla/state.")
    ] = False,
    domain_id: Annotated[
        int | None, Option(help="The ROS domain. For a simulation, the one that it printed.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Record a running robot, one bag for each episode, until Ctrl-C."""
    import vla_ros.nodes.runtime  # noqa: F401  (without ROS, this import names the extra)
    from vla_ros.config import load_config
    from vla_ros.nodes.recorder import Recorder
    from vla_ros.nodes.runtime import ros_context, spin
    from vla_ros.recordings.recorder.cutter import Cutter
    from vla_ros.recordings.recorder.keyboard import Keyboard
    from vla_ros.recordings.recorder.spool import Spool, Take, cut_short

    settings = load_config(config, given({"instruction": instruction}))
    _enter_domain(settings.sim, domain_id)
    output, takes = Output(as_json), []

    def on_saved(take: Take) -> None:
        takes.append({**asdict(take), "bag": str(take.bag)})
        outcome = "".join(c if c.isprintable() else " " for c in take.outcome)
        output.say(f"Saved {take.bag} ({take.duration_s:.1f} s): {outcome}")
        for warning in take.warnings:
            print(f"Warning: {take.bag.name}: {warning}.", file=sys.stderr)

    spool = Spool(out, on_saved)
    cutter = Cutter(settings, spool, output.say, episodes, manual)
    for bag in (unfinished := cut_short(out)):
        print(f"Warning: {bag} was cut short. It can be read up to the cut.", file=sys.stderr)

    def session() -> Generator[bool, None, None]:
        output.say("Waiting for every input.")
        while not cutter.ready and not cutter.busy:
            yield False
        if manual:
            for _ in Keyboard(cutter, output.say).converse():
                yield False
            return
        output.say("Ready: each episode is recorded from vla/start. Ctrl-C ends the recording.")
        while not cutter.done:
            yield False

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    with ros_context(), closing(spool), closing(cutter), closing(session()) as steps:

        def finished() -> bool:
            spool.check()
            return bool(signals) or next(steps, True)

        spin(Recorder(settings, cutter, manual), settings.executor, finished)

    output.say(f"Episodes recorded in {out}: {len(takes)}.")
    output.figures(
        {
            "episodes": len(takes),
            "bags": takes,
            "cut_short": list(map(str, unfinished)),
            "out": str(out),
        }
    )


def _enter_domain(sim: bool, domain_id: int | None) -> None:
    if domain_id is None:
        if sim:
            raise ConfigError(
                "The config is a simulation's, which runs in a ROS domain of its own. Give the one "
                "that it printed as --domain-id, or a real robot's file as --config."
            )
    elif sim:
        isolation.isolate_this_process(isolation.checked_domain(domain_id))
        print(isolation.announcement(domain_id), file=sys.stderr)
    else:
        os.environ["ROS_DOMAIN_ID"] = str(isolation.checked_domain(domain_id))
