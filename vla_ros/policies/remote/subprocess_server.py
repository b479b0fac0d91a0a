"""Runs the config's policy in another Python, as a server on loopback."""

import os
import secrets
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config
from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError, ConfigError, ServerError
from vla_ros.policies.policy import Policy
from vla_ros.policies.remote.metadata import contrast
from vla_ros.policies.remote.options import RemoteOptions
from vla_ros.policies.remote.policy import RemotePolicy
from vla_ros.policies.remote.subprocess_messages import StartReply, StartRequest
from vla_ros.timeline import Observation

# Only for a model that hangs: the arm is held long before a call has taken this long.
_TIMEOUT_S = 120
# A first call may compile the model.
_FIRST_TIMEOUT_S = 3600
# The server listens before it gives its address, so one that cannot be reached by then has died.
_CONNECT_S = 10.0
# What the other Python runs. With -m, a lerobot/ or a random.py in the working folder
# would hide the real one.
_MAIN = """
import sys
del sys.path[0]
try:
    from vla_ros.policies.subprocess_main import main
except ImportError as error:
    sys.exit(str(error))
main()
"""


class _ServerProcess:
    """One server process. Once `connect` has returned, `client` is connected to it."""

    def __init__(self, python: str) -> None:
        self._python = python
        self.client: RemotePolicy | None = None
        # Without -E, a sourced ROS distribution would put its own Python's packages first.
        command = [os.path.expanduser(python), "-E", "-c", _MAIN]
        try:
            self._popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            why = "it is a folder" if os.path.isdir(command[0]) else error.strerror
            raise ConfigError(
                f"server_python is '{python}', which cannot be run: {why}. Name an "
                "interpreter, such as ENVIRONMENT/bin/python."
            ) from error

    @property
    def status(self) -> int | None:
        return self._popen.poll()

    def connect(self, config: Config) -> RemotePolicy:
        """Tell the server what to load, wait until it has, and return a client of it."""
        key, stdin, stdout = secrets.token_hex(), self._popen.stdin, self._popen.stdout
        assert stdin is not None
        assert stdout is not None
        wanted = config.model_dump(include=set(StartRequest.model_fields))
        with suppress(OSError, ValueError):  # it has ended, or been ended
            stdin.write(StartRequest(**wanted, api_key=key).model_dump_json().encode() + b"\n")
            stdin.flush()
        with stdout:  # a wrapper script may have printed first
            line = next((line for line in stdout if line.startswith(b'{"address"')), None)
        if line is None:
            status = self._popen.wait()
            why = (
                "It was killed, perhaps for lack of memory."
                if status == -signal.SIGKILL
                else "Its reason is above. If a module is missing, it needs this version of "
                "vla_ros: pip install it there."
            )
            raise ServerError(f"{self._python} ended with status {status} before it served. {why}")
        reply = StartReply.model_validate_json(line)
        if reply.error:
            raise CheckpointError(f"In {self._python}: {reply.error}")
        options = RemoteOptions(api_key=key, timeout_s=_TIMEOUT_S, first_timeout_s=_FIRST_TIMEOUT_S)
        self.client = RemotePolicy(reply.address, "", options, _CONNECT_S)
        return self.client

    def end(self) -> None:
        if self.client is not None:
            self.client.close()
        self._popen.kill()
        self._popen.wait()
        assert self._popen.stdin is not None
        with suppress(OSError):
            self._popen.stdin.close()


class SubprocessPolicy(Policy):
    """A policy that runs in `config.server_python`, behind a server that this process owns.

    The server ends with this process, and on `release`. One that dies is started again.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.RLock()  # held while a server is used or replaced
        self._released = False
        self._served: Contract | None = None  # as served, before a robot's joints are filled in
        self._process: _ServerProcess | None = None
        self._starting: list[_ServerProcess] = []
        self._start(config)

    def predict(self, observation: Observation) -> NDArray[np.float64]:
        with self._lock:
            if self._process is None and not self._released:
                self._start(self._config)
            process = self._process
            if process is None or process.client is None:
                raise ServerError("The policy has been released; call resume() first.")
            process.client.contract = self.contract  # which has the robot's joints by now
            try:
                return process.client.predict(observation)
            except ServerError as error:
                if process.status is None:
                    raise
                self._end()
                raise ServerError(
                    f"the server in {self._config.server_python} ended with status "
                    f"{process.status}, and is being started again"
                ) from error

    def images_seen(self, observation: Observation) -> dict[str, NDArray[np.uint8]]:
        client = self._process and self._process.client
        return client.images_seen(observation) if client else observation.images

    def update_from(self, checkpoint: str | Path) -> None:
        """A second server loads it while the first goes on serving."""
        self._start(self._config.model_copy(update={"checkpoint": str(checkpoint)}))

    def release(self) -> None:
        self._released = True
        # Without the lock, so that a model that hangs, or is still loading, is ended too.
        for process in self._starting.copy():
            process.end()
        self._end()

    def resume(self) -> None:
        if self._released:
            self._released = False
            try:
                self._start(self._config)
            except BaseException:
                self._released = True
                raise

    def _start(self, config: Config) -> None:
        process = _ServerProcess(config.server_python)
        self._starting.append(process)
        try:
            client = process.connect(config)
            if self._served is None:
                self.contract = self._served = client.contract
            elif change := contrast(client.contract, self._served):
                raise CheckpointError(
                    f"The contract of {config.checkpoint} is not the running one: {change}. "
                    "Restart the node to change it."
                )
            else:
                client.contract = self.contract
                client.warm_up()
        except BaseException:
            process.end()
            raise
        finally:
            self._starting.remove(process)
        with self._lock:
            self._end()
            self._config, self._process = config, process
            if self._released:
                self._end()

    def _end(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.end()
