"""`policy:=remote`: a policy that runs in a server."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Contract
from vla_ros.errors import ConfigError, InputError, ServerError
from vla_ros.policies.policy import Policy, blank_observation
from vla_ros.policies.remote.api_key import KEY_VARIABLE, checked_key
from vla_ros.policies.remote.client import Client, Message
from vla_ros.policies.remote.codec import numbers
from vla_ros.policies.remote.connect import Connector
from vla_ros.policies.remote.images import at_size
from vla_ros.policies.remote.layouts import OPENPI_PRESETS, OpenpiPreset, letterboxed
from vla_ros.policies.remote.metadata import contract_in, contrast
from vla_ros.policies.remote.options import RemoteOptions
from vla_ros.policies.remote.requests import action_width, write_request
from vla_ros.timeline import Observation

# A first target is this near to the measured joints, in radians, if it is a position.
_NEAR_RAD = 0.3


class RemotePolicy(Policy):
    """Connects on construction, and waits for a server that is still starting.

    Args:
        address: The server's, as ws://HOST:PORT or wss://HOST:PORT.
        preset: For a server that sends no contract: a preset's name, or a contract file.
        options: Timeouts, credentials and an openpi server's keys.
        wait_s: How long to wait for the server. By default, `first_timeout_s`.
    """

    def __init__(
        self, address: str, preset: str, options: RemoteOptions, wait_s: float | None = None
    ) -> None:
        key = checked_key(options.api_key or os.environ.get(KEY_VARIABLE))
        self._options, self._preset = options, preset
        self._declared = options.contract(preset) if preset else None
        self._served: Contract | None = None  # as the server gave it, before any robot's joints
        self._openpi: OpenpiPreset | None = None
        self._timeout_s = max(options.first_timeout_s, options.timeout_s)
        if "first_timeout_s" in options.model_fields_set:
            self._timeout_s = options.first_timeout_s
        self._client = Client(Connector(address, key, options.ca_file), self._check_metadata)
        try:
            self._client.wait_for_server(wait_s or self._timeout_s)
        except BaseException:
            self._client.close()
            raise

    def predict(self, observation: Observation) -> NDArray[np.float64]:
        """Raise ServerError without a usable answer in time. The next call starts afresh."""
        write = self._openpi.layout.request if self._openpi else write_request
        request = write(observation, self.images_seen(observation))
        reply = self._client.ask(request, self._timeout_s)
        self._timeout_s = self._options.timeout_s
        try:
            actions = self._actions(reply)
            if self._openpi:
                _check_not_positions(self.contract, actions[0], observation.state[-1])
            return actions
        except InputError as error:
            raise ServerError(f"The reply of {self._client.name} is unusable: {error}.") from error

    def images_seen(self, observation: Observation) -> dict[str, NDArray[np.uint8]]:
        """Return what is sent. What a server does to it then is not known here."""
        images = {}
        for camera in self.contract.cameras:
            slots = at_size(observation.images[camera.name], camera)
            if self._openpi and not (camera.width or camera.height):
                slots = letterboxed(slots[-1])[None]
            images[camera.name] = slots
        return images

    def warm_up(self) -> None:
        """Let an openpi server compile, and find out now whether the preset fits it."""
        blank = blank_observation(self.contract)
        if not blank.state.size:  # not bound to a robot
            width = self._openpi and self._openpi.layout.state_width
            if not width:
                return
            blank = replace(blank, state=np.zeros((1, width)))
        self.predict(blank)

    def close(self) -> None:
        self._client.close()

    def _check_metadata(self, metadata: Message) -> None:
        """Take the contract on the first connection, and refuse another on any later one."""
        name = self._client.name
        served = contract_in(metadata, name)
        if not (self._served or self._openpi):
            self._take_contract(served)
            return
        if served and self._served:
            change = contrast(served, self._served)
        else:
            change = "it is another kind of server" if served or self._served else ""
        if change:
            raise ServerError(
                f"{name} came back with another contract: {change}. Serve the earlier policy "
                "again, or restart this client."
            )

    def _take_contract(self, served: Contract | None) -> None:
        name, declared = self._client.name, self._declared
        if served is None:
            if declared is None:
                raise ConfigError(
                    f"{name} does not say what its policy takes and gives. Give a preset: "
                    f"{', '.join(OPENPI_PRESETS)}, or a contract file."
                )
            self.contract = declared
            self._openpi = self._options.openpi_preset(self._preset, declared)
            return
        for option in self._options.for_openpi:
            raise ConfigError(f"{name} has a contract of its own. Remove the option {option}.")
        if declared and (change := contrast(served, declared)):
            raise ConfigError(
                f"{name} has a contract of its own, which is not the preset {self._preset}: "
                f"{change}. Remove the preset here; `vla-ros serve` takes one."
            )
        self.contract = self._served = served

    def _actions(self, reply: Message) -> NDArray[np.float64]:
        """Return the reply's chunk, (steps, dimensions), or raise InputError."""
        if "actions" not in reply:
            raise InputError("it has no 'actions'")
        actions, steps = numbers(reply["actions"], "actions"), self.contract.action.chunk_length
        width = action_width(self.contract)
        if actions.dtype.kind != "f":
            raise InputError(f"'actions' is {actions.dtype}, not floating point")
        if actions.ndim != 2 or not actions.size or width not in (None, actions.shape[1]):
            raise InputError(
                f"'actions' has the shape {actions.shape}, not (steps, {width or 'values'})"
            )
        if len(actions) < steps or (len(actions) > steps and not self._openpi):
            cure = ". Lower the option chunk" if self._openpi else ""
            raise InputError(f"it has {len(actions)} steps, and the contract {steps}{cure}")
        return actions[:steps].astype(np.float64)


def _check_not_positions(
    contract: Contract, step: NDArray[np.float64], state: NDArray[np.float64]
) -> None:
    """Refuse joint positions that would be taken for velocities, and so for full speed.

    openpi's two kinds of DROID model have the same keys. Only their answers tell them apart.
    """
    action = contract.action
    if action.space != "joint_velocity" or action.clip is None or step.shape != state.shape:
        return
    arm = slice(-1 if action.gripper else None)
    beyond = np.abs(step[arm]).max() > action.clip
    if beyond and np.abs(step[arm] - state[arm]).max() < _NEAR_RAD:
        raise InputError(
            "its actions are joint positions, but the preset takes them for velocities. Give a "
            "contract file with the space joint_absolute as the preset"
        )


def load(
    checkpoint: str, *, device: str, preset: str, options: Mapping[str, object]
) -> RemotePolicy:
    """`checkpoint` is the server's address. `device` is unused: the server chooses its own."""
    return RemotePolicy(checkpoint, preset, RemoteOptions.parse(options))
