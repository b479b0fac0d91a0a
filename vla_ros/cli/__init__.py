"""`vla-ros VERB`. Verbs import what they need when they run, so that --help is quick."""

import signal
import sys
from collections.abc import Callable

import typer

from vla_ros.cli import (
    advise,
    collect,
    demo,
    doctor,
    evaluate,
    export,
    inspect,
    plan,
    predict,
    record,
    rollout,
    run,
    serve,
    train,
)
from vla_ros.cli.output import remark
from vla_ros.errors import VlaRosError, naming_missing_extras

app = typer.Typer(
    help="Vision-language-action policies on a robot arm, over ROS 2.",
    epilog="`vla-ros VERB --help` lists a verb's options. Start with `vla-ros demo`.",
    subcommand_metavar="VERB [ARGS]...",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_VERBS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "rollout": rollout.rollout,
    "doctor": doctor.doctor,
    "run": run.run,
    "predict": predict.predict,
    "serve": serve.serve,
    "plan": plan.plan,
    "record": record.record,
    "inspect": inspect.inspect,
    "eval": evaluate.evaluate,
    "export": export.export,
    "collect": collect.collect,
    "advise": advise.advise,
    "train": train.train,
}
for name, verb in _VERBS.items():
    app.command(name)(verb)


def main() -> None:
    # Both end like Ctrl-C, so that child processes and scratch folders are cleaned up. A shell
    # script's background job would otherwise ignore SIGINT.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with naming_missing_extras():
            app()
    except (VlaRosError, OSError) as error:
        remark(f"vla-ros: {error}")
        sys.exit(2)
