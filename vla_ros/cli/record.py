"""`vla-ros record`."""

import os
import signal
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, printable, remark
from vla_ros.errors import ConfigError
from vla_ros.launching import isolation
from vla_ros.launching.description import given
from vla_ros.launching.signals import ending_signals
from vla_ros.parameter_file import DEFAULT_CONFIG


def record(
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the bags. Numbering continues in it.")
    ],
    config: options.ConfigName = DEFAULT_CONFIG,
    episodes: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop after this many. Default: at Ctrl-C.")
    ] = None,
    instruction: Annotated[
        str | None,
        Option(metavar="TEXT", help="The task in words, until one comes on vla/instruction."),
    ] = None,
    manual: Annotated[
        bool, Option("--manual", help="Start and end episodes with Enter, as for teleoperation.")
    ] = False,
    domain_id: options.DomainToJoin = None,
    namespace: options.Namespace = "/",
    use_sim_time: options.UseSimTime = False,
    as_json: options.Json = False,
) -> None:
    """Record a running robot, one bag for each episode."""
    import vla_ros.nodes.common.runtime  # noqa: F401  (without ROS, this import names the extra)
    from vla_ros.config import load_config
    from vla_ros.nodes.common.runtime import ros_context, spin
    from vla_ros.nodes.recorder.node import Recorder
    from vla_ros.recordings.recorder.episode_splitter import EpisodeSplitter
    from vla_ros.recordings.recorder.keyboard import Keyboard
    from vla_ros.recordings.recorder.spool import EpisodeFile, Spool, cut_short

    overrides = {"instruction": instruction, "use_sim_time": use_sim_time or None}
    settings = load_config(config, given(overrides), namespace)
    _enter_domain(settings.sim, domain_id)
    output, saved = Output(as_json), []

    def on_saved(file: EpisodeFile) -> None:
        saved.append({**asdict(file), "bag": str(file.bag)})
        output.say(f"Saved {file.bag} ({file.duration_s:.1f} s): {printable(file.outcome)}")
        for warning in file.warnings:
            remark(f"Warning: {file.bag.name}: {warning}.")

    spool = Spool(out, on_saved)
    splitter = EpisodeSplitter(settings, spool, output.say, episodes, manual)
    for bag in (unfinished := cut_short(out)):
        remark(f"Warning: {bag} was cut short. It can be read up to the cut.")

    def steps_of_recording() -> Generator[bool, None, None]:
        while not splitter.ready and not splitter.busy:
            yield False
        if manual:
            for _ in Keyboard(splitter, output.say, recorder.now_ns).prompts():
                yield False
            return
        while recorder.awaits_motion_node:
            yield False
        output.say("Ready: each episode is recorded from vla/start. Ctrl-C ends the recording.")
        while not splitter.done:
            yield False

    signals: list[int] = []
    for number in ending_signals():
        signal.signal(number, lambda received, _: signals.append(received))
    with ros_context(), closing(spool), closing(splitter), closing(steps_of_recording()) as steps:
        output.say("Waiting for every input.")
        recorder = Recorder(settings, splitter, manual, lambda: bool(signals))

        def finished() -> bool:
            spool.check()
            return bool(signals) or next(steps, True)

        spin(recorder, settings.executor, finished)

    output.say(f"Episodes recorded in {out}: {len(saved)}.")
    output.figures(
        {
            "episodes": len(saved),
            "bags": saved,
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
        remark(isolation.announcement(domain_id))
    else:
        os.environ["ROS_DOMAIN_ID"] = str(isolation.checked_domain(domain_id))
