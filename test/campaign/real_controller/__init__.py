"""ros2_controllers' own joint_trajectory_controller, with the interface of our imitation of it.

It runs in a small program that is compiled against the installed package.
"""

import os
import struct
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vla_ros.messages import standard
from vla_ros.messages.definitions import typestore

_BUILD = TemporaryDirectory(prefix="vla_ros_stepped_controller_")


def is_installed():
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    return any(Path(prefix, "share/joint_trajectory_controller").is_dir() for prefix in prefixes)


@cache
def program():
    source = Path(__file__).parent
    for words in (("-Wno-dev", "-S", source, "-B", _BUILD.name), ("--build", _BUILD.name)):
        built = subprocess.run(["cmake", *words], capture_output=True, text=True, check=False)
        assert built.returncode == 0, built.stdout + built.stderr
    return Path(_BUILD.name, "stepped_controller")


@cache
def _process(pid, joints, period_ns):
    """One serves every scenario of a process. It ends when its input is closed."""
    command = [program(), str(10**9 // period_ns), *joints]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, **pipes)


class RealController:
    def __init__(self, joints, position, period_ns):
        self._process = _process(os.getpid(), tuple(joints), period_ns)
        self.scaling, self.active, self._now_ns = 1.0, True, 1
        self.reference = np.array([position, 0 * position])
        self._request(b"d")
        self._request(b"p", position.tobytes())
        self._request(b"a")

    def receive(self, message, now_ns):
        self._now_ns = now_ns
        data = bytes(typestore().serialize_cdr(message, standard.JOINT_TRAJECTORY))
        accepted = self._request(b"m", struct.pack("<I", len(data)) + data, answer_bytes=1)
        return None if accepted[0] else "the controller refused it"

    def set_active(self, active):
        if active != self.active:
            self.active = active
            self._request(b"a" if active else b"d")

    def update(self, now_ns, position, velocity):
        self._now_ns = now_ns
        inputs = struct.pack("<d", self.scaling) + position.tobytes() + velocity.tobytes()
        rows = np.frombuffer(self._request(b"u", inputs, 3 * position.nbytes)).reshape(3, -1)
        self.reference = rows[1:]
        return rows[0]

    def _request(self, kind, body=b"", answer_bytes=0):
        self._process.stdin.write(kind + struct.pack("<q", self._now_ns) + body)
        self._process.stdin.flush()
        return self._process.stdout.read(answer_bytes)
