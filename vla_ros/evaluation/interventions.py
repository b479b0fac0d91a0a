"""Where motion's limits and stop rules would have acted on a policy's chunks."""

import numpy as np

from vla_ros.config import Config
from vla_ros.evaluation.results import Array, BagResult, Event


def limited(result: BagResult, config: Config | None) -> list[Event]:
    """Return an event for each chunk that exceeds a limit, naming its worst joint and value."""
    if config is None:
        return []

    def limit(key: str) -> Array:
        return np.concatenate([arm.limit(key) for arm in config.arms])

    targets = result.decisions.predicted[:, :, result.arm]
    step_s = result.steps_ns[0] / 1e9
    path = np.concatenate([result.decisions.measured[:, None, result.arm], targets], axis=1)
    low, high = limit("min_position"), limit("max_position")
    # Each is what was asked for, and that as a share of what is allowed.
    asked = {"position": (targets, np.abs(targets - (high + low) / 2) / ((high - low) / 2))}
    for name, values in {
        "velocity": np.diff(path, axis=1) / step_s,
        "acceleration": np.diff(targets, 2, axis=1) / step_s**2,
    }.items():
        asked[name] = (values, np.abs(values) / limit(f"max_{name}"))

    events: dict[int, Event] = {}
    for name, (values, shares) in asked.items():
        for row in np.flatnonzero((shares > 1).any(axis=(1, 2))).tolist():
            step, joint = np.unravel_index(np.nanargmax(shares[row]), shares[row].shape)
            value = values[row, step, joint]
            text = f"limited: {name} {value:.3g} of {result.joints[result.arm[joint]]}"
            events.setdefault(row, Event(float(result.time_s[row]), text))
    return [events[row] for row in sorted(events)]


def stops(result: BagResult) -> list[Event]:
    """Return the events at which motion went into a hold or a fault."""
    return [event for event in result.states if event.text.startswith(("holding", "fault"))]


def is_force_stop(event: Event) -> bool:
    return event.text.startswith("fault") and "force.max_" in event.text


def is_collision_stop(event: Event) -> bool:
    return " would bring " in event.text


def is_workspace_stop(event: Event) -> bool:
    return "arm.workspace_" in event.text or "arm.floor_m" in event.text
