"""Freezes a node at a moment when it holds none of Fast DDS's shared-memory locks.

One that is stopped or killed with such a lock blocks whoever publishes to it (docs/safety.md). The
simulator would then stall, and could not judge the stop.
"""

import os
import signal
import time
from pathlib import Path

_IN_ITS_OWN_CODE = "-1"
_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(os.uname().machine)
_OPERATION_BITS, _WAKE, _CONTENDED = 0x7F, 1, 2
_ATTEMPTS = 50


def _may_hold_a_lock(thread):
    while (call := (thread / "syscall").read_text().split()) == ["running"]:
        time.sleep(0.0002)
    if call[0] != _FUTEX:
        return call[0] == _IN_ITS_OWN_CODE
    return int(call[2], 16) & _OPERATION_BITS == _WAKE or int(call[3], 16) == _CONTENDED


def freeze(pid):
    """Stop a child process, and return the time at which that was signalled."""
    for left in reversed(range(_ATTEMPTS)):
        os.kill(pid, signal.SIGSTOP)
        signal_ns = time.time_ns()
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if not left or not any(map(_may_hold_a_lock, Path(f"/proc/{pid}/task").iterdir())):
            return signal_ns
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.002)
