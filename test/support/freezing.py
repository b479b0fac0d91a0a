"""Freezes a child process, at whatever moment it is in or at a bad one."""

import os
import signal
import time
from pathlib import Path

_IN_ITS_OWN_CODE = "-1"
_ATTEMPTS = 500


def freeze(pid):
    """Stop a child process, and return the time at which that was signalled."""
    os.kill(pid, signal.SIGSTOP)
    signal_ns = time.time_ns()
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return signal_ns


def _is_receiving(thread):
    if not (thread / "comm").read_text().startswith("dds.shm"):
        return False
    while (call := (thread / "syscall").read_text().split()) == ["running"]:
        time.sleep(0.0002)
    return call[0] == _IN_ITS_OWN_CODE


def freeze_while_receiving(pid):
    """Seek a moment when Fast DDS works on its shared memory, and so may hold its port's lock."""
    for _ in range(_ATTEMPTS):
        freeze(pid)
        if any(map(_is_receiving, Path(f"/proc/{pid}/task").iterdir())):
            return
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.001)
    freeze(pid)
