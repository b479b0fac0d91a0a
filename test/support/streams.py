"""Synthetic sensors whose every value tells the time at which it was sampled."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from vla_ros.config import parse_config
from vla_ros.contract import Action, Camera, Contract, Force
from vla_ros.timeline import Frame, Timeline

MS = 1_000_000
T0 = 1_700_000_000_000 * MS
PERIOD = 40 * MS


def make_config(**overrides):
    parameters = {
        "cameras.lead.topic": "/lead",
        "cameras.side.topic": "/side",
        "joint_states.arm.topic": "/joints",
        "force": {"topic": "/force", "max_force_n": 50, "max_torque_nm": 5},
        "arm.joints": ["a", "b"],
        "arm.command_topic": "/command",
        "arm.min_position": -1.0,
        "arm.max_position": 1.0,
        "arm.max_velocity": [1.0, 2.0],
        "arm.max_acceleration": [5.0, 12.0],
        "arm.max_jerk": [60.0, 400.0],
        "arm.max_first_step": 3.0,
        "gripper": {"joint": "g", "command_topic": "/grip", "open": 0.08, "closed": 0.0},
        "instruction": "go",
        "dry_run": False,
        **overrides,
    }
    if not {"arm.workspace_min_m", "arm.floor_m"} & set(parameters):
        parameters = {"arm.workspace": "none", **parameters}
    return parse_config(parameters, "test")


def make_contract(**overrides):
    values = {
        "cameras": [Camera(name=name, width=8, height=1) for name in ("lead", "side")],
        "state_joints": ("a", "b"),
        "frame_period_ns": PERIOD,
        "history": 4,
        "history_skip": 3,
        "decision_skip": 2,
        "force": Force(),
        "action": Action(space="joint_delta", joints=("a", "b"), chunk_length=4),
    }
    return Contract(**{**values, **overrides})


@dataclass(frozen=True)
class Event:
    topic: str
    stamp_ns: int
    arrival_ns: int
    value: Any = None


def stream(topic, period_ns, seconds=2.0, phase_ns=0, delay_ns=0):
    stamps = range(T0 + phase_ns, T0 + int(seconds * 1e9), period_ns)
    return [Event(topic, stamp, stamp + delay_ns) for stamp in stamps]


def world(seconds=2.0, lead_period=PERIOD, side_phase=11 * MS):
    """Return the events of each topic. The lead camera stops first, so that every wait ends."""
    return {
        "/lead": stream("/lead", lead_period, seconds - 0.2),
        "/side": stream("/side", lead_period, seconds, side_phase),
        "/joints": stream("/joints", 7 * MS, seconds, -3 * MS),
        "/force": stream("/force", 2 * MS, seconds, -300 * MS),
    }


def seconds(stamp_ns):
    return (stamp_ns - T0) / 1e9


def frame_times(observation, camera="lead"):
    """Return the stamp of the frame in each slot."""
    return [int(slot[0, :, 0].copy().view(np.int64)[0]) for slot in observation.images[camera]]


def deliver(timeline, event, decoded=None):
    def pixels():
        if decoded is not None:
            decoded.append((event.topic, event.stamp_ns))
        return np.repeat(np.array([event.stamp_ns]).view(np.uint8), 3).reshape(1, 8, 3)

    t = seconds(event.stamp_ns)
    if event.topic == "/force":
        timeline.add_sample(
            "force", event.stamp_ns, event.value or (0, t, 0, 0, 0, 0), event.arrival_ns
        )
    elif event.topic in timeline.cameras:
        timeline.add_frame(event.topic, event.stamp_ns, Frame(pixels), event.arrival_ns)
    else:
        joints = event.value or {"b": -2 * t, "a": t}
        timeline.add_joints(
            event.topic, event.stamp_ns, list(joints), list(joints.values()), event.arrival_ns
        )


def make_timeline(contract=None, config=None):
    timeline = Timeline(contract or make_contract(), config or make_config())
    timeline.tares["force"] = (0.0,) * 6
    return timeline


def snapshots(topics, timeline=None, decoded=None):
    timeline = timeline or make_timeline()
    closed = []
    events = [event for events in topics.values() for event in events]
    for event in sorted(events, key=lambda event: event.arrival_ns):
        deliver(timeline, event, decoded)
        closed += timeline.advance(event.arrival_ns)
    return closed


def observe(topics, timeline=None):
    return {s.stamp_ns: s.observation() for s in snapshots(topics, timeline)}


def assert_same(first, second):
    for field in fields(first):
        np.testing.assert_equal(getattr(first, field.name), getattr(second, field.name))
