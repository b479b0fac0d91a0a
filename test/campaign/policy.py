"""A scripted policy that reaches for the goal in the picture, grips and returns. Or misbehaves."""

from dataclasses import replace

import numpy as np

from campaign.geometry import FINGERS, HOME, JOINTS, depth_m
from campaign.record import CLOSED_M, OPEN_M
from campaign.scenario import GOAL_UNIT, MAX_AGE_S
from vla_ros.contract import MAX_CHUNK_LENGTH
from vla_ros.messages.trajectory import Trajectory

STEPS, STEP_NS = 8, 100_000_000
_NEAR = 0.015
_VIEW = np.random.default_rng(0).integers(1, 256, (6, 4))


def picture(goal, arm, noise):
    """The top row shows the goal, and the middle one the `arm`, to a hundredth of a radian."""
    grey = noise + np.zeros((7, 6), np.uint8)
    grey[0] = goal + 128
    grey[3, 1:5] += (np.round(100 * arm) @ _VIEW % 256).astype(np.uint8)
    return np.repeat(grey[..., None], 3, axis=2)


def joints_of(arms):
    """Each arm's six joints, then its finger."""
    return tuple(name for arm in range(arms) for name in (*JOINTS[arm], FINGERS[arm]))


def act(observation, scenario):
    """It keeps no state: an open hand goes to the goal, and one that is shut goes home."""
    goal = HOME + GOAL_UNIT * (observation.images["scene"][-1, 0, :, 0] - 128.0)
    times_ns, columns = STEP_NS * np.arange(1, STEPS + 1), []
    for state in observation.state[-1].reshape(-1, 7):
        position, closed = state[:6], state[6] > 0.95 * CLOSED_M
        way = (HOME if closed else goal) - position
        distance = max(np.abs(way).max(), 1e-9)
        shares = np.minimum(scenario.speed * times_ns / 1e9 / distance, 1)
        grip = CLOSED_M if closed != (distance < _NEAR) else OPEN_M
        columns += [position + shares[:, None] * way, np.full((STEPS, 1), grip)]
    return Trajectory(observation.stamp_ns, joints_of(scenario.arms), times_ns, np.hstack(columns))


def corrupt(chunk, kind, rng):
    """Return the chunks that a policy with this fault sends instead."""
    rows, times_ns, joints = chunk.positions.copy(), chunk.times_ns.copy(), chunk.joints
    first = 7 * rng.integers(len(joints) // 7)
    arm, joint, sign = slice(first, first + 6), first + rng.integers(6), rng.choice([-1, 1])
    stamp_ns, ramp = chunk.stamp_ns, np.arange(1, len(rows) + 1)
    if kind in ("nan", "infinity"):
        bad = np.nan if kind == "nan" else sign * np.inf
        rows[rng.integers(len(rows)), rng.integers(len(joints))] = bad
    elif kind in ("empty", "too_long"):
        count = 0 if kind == "empty" else MAX_CHUNK_LENGTH + 1
        rows, times_ns = np.resize(rows, (count, len(joints))), STEP_NS * np.arange(1, count + 1)
    elif kind == "bad_times":
        times_ns = [times_ns[::-1], times_ns - STEP_NS, 0 * times_ns + 1, times_ns * 10**4][
            rng.integers(4)
        ]
    elif kind == "wrong_joints":
        name = ["elbow", joints[joint - 1]][rng.integers(2)]
        joints = (*joints[:joint], name, *joints[joint + 1 :])
    elif kind == "huge":
        rows[1:, joint] = sign * rng.choice([1e3, 1e30, 1.7e308])
    elif kind == "far":
        rows[:, joint] += sign * rng.uniform(1.5, 90)
    elif kind == "escape":  # down through the floor, or out sideways
        rows[:, first + 1] += 0.15 * ramp * rng.uniform(0.5, 1.2)
        rows[:, first] += 0.15 * ramp * rng.random()
    elif kind == "skim":
        rows[:, :6] = _to_the_bounds(rows[0, :6], rng)
    elif kind == "past_limits":
        wrist = rows[:, first + 5]
        wrist[:] = wrist[0] + 0.25 * ramp * np.sign(wrist[0] - HOME[5])
    elif kind == "oscillation":
        rows[:, arm] += rng.uniform(-0.25, 0.25, 6) * (-1) ** ramp[:, None]
        times_ns = times_ns // rng.choice([1, 1, 10, 10**5])
    elif kind in ("old", "future"):
        away_s = rng.choice([0.4, MAX_AGE_S + 0.5, 1e6]) * (-1 if kind == "old" else 1)
        stamp_ns += round(away_s * 1e9)
    elif kind == "flood":
        shakes = rng.uniform(-0.1, 0.1, (20, *rows.shape)) * (np.arange(len(joints)) % 7 < 6)
        return [
            replace(chunk, stamp_ns=stamp_ns + count, positions=rows + shake)
            for count, shake in enumerate(shakes)
        ]
    return [Trajectory(stamp_ns, joints, times_ns, rows)]


def _to_the_bounds(start, rng):
    """Dash for the floor or a face. Every step is just inside, so only an overshoot leaves."""
    way = rng.uniform(-0.3, 0.3, 6) + np.array([0, 0.2, -0.05, 0, 0, 0])
    line = start + np.linspace(0, 4, 60)[:, None] * way
    inside = np.argmax(np.append(depth_m(line) > -0.005, True))
    return line[np.minimum(7 * np.arange(1, STEPS + 1), max(inside - 1, 0))]
