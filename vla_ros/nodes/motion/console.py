"""Keeps a paused terminal, or a pipe that nobody reads, from blocking a log call."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

# The most that Linux gives by default. Output is dropped once this much is waiting.
_PIPE_BYTES = 1 << 20
# How long the last lines are given to appear, before the process goes on to its end.
_DRAIN_S = 0.5


@contextmanager
def unblockable_output() -> Iterator[None]:
    """Send standard output and error through pipes that never wait.

    `cat` empties each. A thread could not: ROS holds the GIL while it logs, and a crash would take
    the thread along with the last words.
    """
    if os.isatty(2):
        os.environ.setdefault("RCUTILS_COLORIZED_OUTPUT", "1")
    with ExitStack() as stack:
        for descriptor in (1, 2):
            stack.enter_context(_relayed(descriptor))
        yield


@contextmanager
def _relayed(descriptor: int) -> Iterator[None]:
    original = os.dup(descriptor)
    source, sink = os.pipe()
    with suppress(OSError):  # the user's share of pipe memory is used up
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    os.set_blocking(sink, False)
    # In a session of its own, it outlasts Ctrl-C and Ctrl-Z, and ends when the pipe is closed.
    relay = subprocess.Popen(
        [shutil.which("cat") or "/bin/cat"],
        stdin=source,
        stdout=original,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.dup2(sink, descriptor)
    os.close(source)
    os.close(sink)
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(original, descriptor)
        os.close(original)
        with suppress(subprocess.TimeoutExpired):
            relay.wait(_DRAIN_S)
