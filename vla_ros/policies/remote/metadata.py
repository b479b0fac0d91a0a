"""What `vla-ros serve` says first: its contract, and for people the keys that it takes."""

import reprlib
from itertools import islice
from typing import Any

from pydantic import ValidationError

from vla_ros.contract import FORCE, Contract
from vla_ros.errors import ServerError
from vla_ros.policies.policy import state_width
from vla_ros.schema import differences, explain

PROTOCOL_VERSION = 1


def describe(contract: Contract) -> dict[str, Any]:
    slots, action = contract.history, contract.action
    names = "tool_pose" if contract.state == "tool_pose" else ", ".join(contract.state_joints)
    width = state_width(contract) or "values"
    request: dict[str, Any] = {
        "images": {
            camera.name: f"uint8 RGB (height, width, 3), or ({slots}, height, width, 3)"
            + (f", flipped {camera.flip}" if camera.flip else "")
            for camera in contract.cameras
        },
        "state": f"({width},), or ({slots}, {width}): {names or 'as the model was trained'}",
        "prompt": "the task in words",
    }
    for sensor in contract.all_sensors:
        form = f"{(slots, *sensor.shape)}: {', '.join(sensor.features)}"
        if sensor.name == FORCE:
            request["force"] = form
        else:
            request.setdefault("sensors", {})[sensor.name] = form
    step_s = contract.step_period_ns / 1e9
    return {
        "vla_ros": {"version": PROTOCOL_VERSION, "contract": contract.model_dump(mode="json")},
        "request": request,
        "reply": {"actions": f"{action.chunk_length} steps of {step_s:g} s, {action.space}"},
    }


def contract_in(metadata: dict[Any, Any], server: str) -> Contract | None:
    """Return None for a server that is not ours."""
    if "vla_ros" not in metadata:
        return None
    ours = metadata["vla_ros"] if isinstance(metadata["vla_ros"], dict) else {}
    version = ours.get("version")
    if not isinstance(version, int) or version != PROTOCOL_VERSION:
        raise ServerError(
            f"{server} speaks version {reprlib.repr(version)} of the protocol, and this client "
            f"version {PROTOCOL_VERSION}. Install the same vla_ros on both."
        )
    try:
        return Contract.model_validate(ours.get("contract"))
    except ValidationError as error:
        raise ServerError(
            f"The contract of {server} cannot be read. Install the same vla_ros on both.\n"
            + explain(error)[:1000]
        ) from error


def contrast(found: Contract, expected: Contract) -> str:
    """Return the first few fields that differ, with both values. Statistics may."""
    one, other = (each.model_dump(exclude={"statistics"}) for each in (found, expected))
    return "; ".join(
        f"{key} is {reprlib.repr(theirs)}, not {reprlib.repr(ours)}"
        for key, theirs, ours in islice(differences(one, other), 3)
    )
