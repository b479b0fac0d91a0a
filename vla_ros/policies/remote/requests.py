"""An observation as a request to `vla-ros serve`, and any client's request as an observation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import FORCE, MAX_CHUNK_LENGTH, Contract
from vla_ros.errors import InputError
from vla_ros.policies.policy import state_width
from vla_ros.policies.remote.codec import numbers
from vla_ros.policies.remote.images import Pixels, read_images
from vla_ros.policies.remote.layouts import OPENPI_PRESETS
from vla_ros.timeline import Observation, Underway

_MAX_PROMPT = 10_000
_MAX_WIDTH = 1024
_STATE_KEYS = [preset.layout.state for preset in OPENPI_PRESETS.values()]


def write_request(observation: Observation, images: dict[str, Pixels]) -> dict[str, Any]:
    underway = observation.underway
    return {
        "images": images,
        "state": observation.state,
        "prompt": observation.instruction,
        "stamp_ns": observation.stamp_ns,
        "mask": observation.mask,
        "force": observation.force,
        "tare": observation.tare,
        **({"sensors": observation.sensors} if observation.sensors else {}),
        "underway": underway and {"actions": underway.actions, "delay_steps": underway.delay_steps},
    }


def read_request(request: dict[Any, Any], contract: Contract, max_bytes: int) -> Observation:
    """Raise InputError for one that does not fit, or lacks an input: none is ever made up.

    Where one slot is given all show the same, as they do at the start of an episode.
    """
    slots = contract.history
    tare, mask = None, request.get("mask")
    mask = _slots(True if mask is None else mask, "mask", slots, ()).astype(np.bool_)
    sensors = _sensors(request, contract)
    if request.get("tare") is not None:
        tare = tuple(map(float, _slots(request["tare"], "tare", 1, (6,))[0]))
    return Observation(
        stamp_ns=_whole(request.get("stamp_ns", 0), "stamp_ns", -(2**63)),
        instruction=_prompt(request.get("prompt")),
        images=read_images(request, contract, max_bytes),
        state=_state(request, contract),
        mask=mask,
        force=sensors.pop(FORCE, None),
        tare=tare,
        underway=_underway(request.get("underway"), contract),
        sensors=sensors,
    )


def action_width(contract: Contract) -> int | None:
    """Return None for a contract that leaves it to the robot."""
    action = contract.action
    known = action.space != "undeclared" and (action.joints or action.cartesian)
    return action.dimensions if known else None


def _slots(value: Any, name: str, slots: int, shape: tuple[int, ...]) -> NDArray[Any]:
    array = numbers(value, name)
    if array.shape == shape:
        return array[None].repeat(slots, axis=0)
    if array.shape != (slots, *shape):
        raise InputError(f"'{name}' has the shape {array.shape}, not {shape} or {(slots, *shape)}")
    return array


def _sensors(request: dict[Any, Any], contract: Contract) -> dict[str, NDArray[np.float32]]:
    """Return (H, features, columns) for each of the contract's `all_sensors`."""
    others = request.get("sensors") if contract.sensors else {}
    given = {**(others if isinstance(others, dict) else {}), FORCE: request.get("force")}
    summaries = {}
    for sensor in contract.all_sensors:
        value = given.get(sensor.name)
        if value is None:
            raise InputError(f"it has no '{sensor.key}', which the policy was trained on")
        with np.errstate(over="ignore"):
            slots = _slots(value, sensor.key, contract.history, sensor.shape).astype(np.float32)
        summaries[sensor.name] = numbers(slots, sensor.key)
    return summaries


def _state(request: dict[Any, Any], contract: Contract) -> NDArray[np.float64]:
    width, state = state_width(contract), request.get("state")
    for keys in _STATE_KEYS if state is None else ():
        if all(request.get(key) is not None for key in keys):
            if contract.state == "tool_pose" and any("joint" in key for key in keys):
                raise InputError("its state is joint positions, but the policy takes tool_pose")
            parts = [np.atleast_1d(numbers(request[key], key)) for key in keys]
            if len({part.shape[:-1] for part in parts}) > 1:
                raise InputError(f"{' and '.join(keys)} have different numbers of slots")
            state = np.concatenate(parts, axis=-1)
    if state is None and width:
        raise InputError(f"it has no 'state'; the policy takes {width} values")
    if not width:  # the contract leaves it to the robot
        state = np.atleast_1d(numbers([] if state is None else state, "state"))
        width = min(state.shape[-1], _MAX_WIDTH)
    return _slots(state, "state", contract.history, (width,)).astype(np.float64)


def _prompt(value: Any) -> str:
    if value is None:
        raise InputError("it has no 'prompt'; for a policy that reads none, send an empty one")
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, str | bytes) or len(value) > _MAX_PROMPT:
        raise InputError(f"'prompt' must be text of at most {_MAX_PROMPT} characters")
    return value if isinstance(value, str) else value.decode(errors="replace")


def _underway(value: Any, contract: Contract) -> Underway | None:
    if value is None:
        return None
    if not isinstance(value, dict):
        raise InputError("'underway' must be a map of 'actions' and 'delay_steps'")
    actions, width = numbers(value.get("actions"), "underway.actions"), action_width(contract)
    steps, found = actions.shape if actions.ndim == 2 else (0, 0)
    if not (0 < steps <= MAX_CHUNK_LENGTH and 0 < found <= _MAX_WIDTH and width in (None, found)):
        raise InputError(
            f"'underway.actions' has the shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, "
            f"{width or 'values'})"
        )
    delay_steps = _whole(value.get("delay_steps"), "underway.delay_steps", 0)
    return Underway(actions.astype(np.float64), delay_steps)


def _whole(value: Any, name: str, least: int) -> int:
    if type(value) is not int or not least <= value < 2**63:
        raise InputError(f"'{name}' must be a whole number from {least} to 2^63")
    return value
