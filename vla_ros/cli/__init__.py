"""`vla-ros VERB`. Verbs import what they need when they run, so that --help is quick."""

import signal
import sys
from collections.abc import Iterable
from importlib import import_module

import typer

from vla_ros.cli.output import remark
from vla_ros.errors import VlaRosError, naming_missing_extras
from vla_ros.launching.signals import ending_signals

# In the order of --help. Each is a function in a module of the same name.
_VERBS = (
    "demo",
    "rollout",
    "doctor",
    "run",
    "call",
    "predict",
    "serve",
    "plan",
    "record",
    "inspect",
    "payload",
    "eval",
    "export",
    "collect",
    "advise",
    "train",
    "label",
    "tune",
)
# Except where Python has taken that name.
_PYTHON_NAMES = {"eval": "evaluate"}


def _app_with(verbs: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        help="Vision-language-action policies on a robot arm, over ROS 2.",
        epilog="`vla-ros VERB --help` lists a verb's options. Start with `vla-ros demo`.",
        subcommand_metavar="VERB [ARGS]...",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        callback=lambda: None,  # or typer would take a single verb for the whole program
    )
    for verb in verbs:
        name = _PYTHON_NAMES.get(verb, verb)
        app.command(verb)(getattr(import_module(f"vla_ros.cli.{name}"), name))
    return app


def __getattr__(name: str) -> typer.Typer:
    """Give `app`, with every verb. It is built on demand, because a stop waits for each import."""
    if name != "app":
        raise AttributeError(f"module 'vla_ros.cli' has no attribute {name!r}")
    return _app_with(_VERBS)


def main() -> None:
    # All end like Ctrl-C, so that child processes and scratch folders are cleaned up. A shell
    # script's background job would otherwise ignore SIGINT.
    for number in ending_signals():
        signal.signal(number, signal.default_int_handler)
    try:
        with naming_missing_extras():
            _app_with([verb for verb in sys.argv[1:2] if verb in _VERBS] or _VERBS)()
    except (VlaRosError, OSError) as error:
        remark(f"vla-ros: {error}")
        sys.exit(2)
