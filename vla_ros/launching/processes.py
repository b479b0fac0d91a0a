"""Runs a description without ROS's launch package, and leaves no process behind."""

import ctypes
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from vla_ros.errors import VlaRosError
from vla_ros.launching.description import Description
from vla_ros.launching.keyboard import TOGGLE_PAUSE

# Between SIGTERM and SIGKILL. motion_node may brake for two of the longest horizons.
_GRACE_S = 4.0
# prctl's option for the signal that a process gets when its parent dies.
_PR_SET_PDEATHSIG = 1

Processes = Mapping[str, "subprocess.Popen[bytes]"]


@contextmanager
def running(description: Description) -> Iterator[Processes]:
    """Start the nodes, with their output on standard error, and stop them on leaving."""
    prctl = ctypes.CDLL(None).prctl
    processes: dict[str, subprocess.Popen[bytes]] = {}

    def prepare() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        signal.signal(TOGGLE_PAUSE, signal.SIG_IGN)  # it would end a player that is still starting

    try:
        for name, command in description.commands.items():
            processes[name] = subprocess.Popen(
                command,
                env=description.environment,
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                # Ctrl-C reaches only this process. If it is killed, the kernel stops the nodes.
                start_new_session=True,
                preexec_fn=prepare,
            )
        yield processes
    finally:
        _stop(processes)


def _stop(processes: Processes) -> None:
    deadline = time.monotonic() + _GRACE_S
    try:
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def any_finished(processes: Processes) -> bool:
    """Return whether a node has finished its work. Raises VlaRosError if one has failed."""
    for name, process in processes.items():
        if status := process.poll():
            raise VlaRosError(f"{name} ended with status {status}; its reason is above.")
    return any(process.returncode == 0 for process in processes.values())
