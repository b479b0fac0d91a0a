"""A scene, as a function of its number: the obstacles, the twin, and how the arms are driven."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

KINDS = ("box", "sphere", "cylinder", "mesh", "plate", "rod")
# Velocity, acceleration and jerk. The last is a UR5e's full speed.
_LIMITS = ((0.8, 3.2, 40.0), (1.5, 8.0, 100.0), (2.0, 12.0, 400.0), (3.1, 20.0, 600.0))
# No obstacle is nearer than this to a shoulder or a base, or no pose would be free.
_SHOULDER_ROOM_M = 0.3


@dataclass(frozen=True, eq=False)
class Obstacle:
    """`half_m` is half its extent along each of its own axes. A cylinder's axis is its z.

    A mesh is the union of its `parts`, each the convex hull of (points, 3), so it has hollows.
    """

    kind: str
    position_m: np.ndarray
    rpy: np.ndarray
    half_m: np.ndarray
    parts: tuple[np.ndarray, ...] = ()

    @property
    def shape(self):
        return {"plate": "box", "rod": "cylinder"}.get(self.kind, self.kind)


@dataclass(frozen=True, eq=False)
class Scene:
    """`twin` is the x, y, z and yaw of a second arm's base in the first's, if there is one.

    Attributes:
        limits: (3, 6): velocity, acceleration and jerk.
        lags_s: Each arm's time constant. `latency_s` is what the config says of it.
        forward: Whether the controllers take one position in each cycle.
        feedback: Whether a trajectory controller's state is heard.
        slider: The speed slider's setting, if there is one.
        fingers_may_touch: Whether they may touch the floor, as by default.
    """

    number: int
    obstacles: tuple[Obstacle, ...]
    twin: np.ndarray | None
    limits: np.ndarray
    cycle_s: float
    lags_s: np.ndarray
    latency_s: float
    forward: bool
    feedback: bool
    variant: str
    slider: float | None
    fingers_may_touch: bool

    @property
    def arms(self):
        return 1 if self.twin is None else 2


def scene_for(number):
    rng = np.random.default_rng([19, number])
    twin, bases = None, [np.zeros(3)]
    if number % 5 == 3:
        place = _around(rng, rng.uniform(0.6, 1.1), rng.choice([0.0, 0.0, 0.1]))
        twin, bases = np.append(place, rng.uniform(-np.pi, np.pi)), [*bases, place]
    count = rng.choice([2, 3, 4, 6, 10]) if twin is None else 2
    kinds = np.resize(rng.permutation(KINDS), count).tolist()
    lags_s = rng.uniform(0.01, 0.04, 2)
    slider = rng.uniform(0.5, 1.0) if rng.random() < 0.1 else None
    return Scene(
        number=number,
        obstacles=tuple(_clear_of(bases, kind, rng) for kind in kinds),
        twin=twin,
        limits=np.outer(_LIMITS[rng.integers(len(_LIMITS))], rng.uniform(0.8, 1.0, 6)),
        cycle_s=0.002 if rng.random() < 0.04 else 0.008,
        lags_s=lags_s,
        latency_s=round(float(lags_s.mean()), 3) if rng.random() < 0.5 else 0.0,
        forward=bool(rng.random() < 0.12),
        feedback=bool(rng.random() < 0.9),
        variant="humble" if slider is None and rng.random() < 0.25 else "jazzy",
        slider=slider,
        fingers_may_touch=bool(rng.random() < 0.5),
    )


def _around(rng, radius_m, height_m):
    angle = rng.uniform(-np.pi, np.pi)
    return np.array([radius_m * np.cos(angle), radius_m * np.sin(angle), height_m])


def _clear_of(bases, kind, rng):
    columns = np.array([base + np.array([0, 0, z]) for base in bases for z in (0.0, 0.16)])
    while True:
        obstacle = _obstacle(kind, rng)
        turn = Rotation.from_euler("xyz", obstacle.rpy)
        outside = np.abs(turn.apply(columns - obstacle.position_m, inverse=True)) - obstacle.half_m
        if np.linalg.norm(np.maximum(outside, 0), axis=1).min() > _SHOULDER_ROOM_M:
            return obstacle


def _obstacle(kind, rng):
    position_m = _around(rng, rng.uniform(0.3, 0.85), rng.uniform(0.05, 0.9))
    rpy = rng.uniform(-np.pi, np.pi, 3) * (rng.random() < 0.7)
    if kind == "mesh":
        parts = tuple(
            rng.uniform(-0.12, 0.12, 3) + rng.uniform(-1, 1, (10, 3)) * rng.uniform(0.01, 0.12, 3)
            for _ in range(rng.integers(1, 4))
        )
        return Obstacle(kind, position_m, rpy, np.abs(np.vstack(parts)).max(axis=0), parts)
    radius_m = rng.uniform(0.0005, 0.003) if kind == "rod" else rng.uniform(0.02, 0.12)
    half_m = {
        "box": rng.uniform(0.02, 0.16, 3),
        "sphere": [radius_m] * 3,
        "cylinder": [radius_m, radius_m, rng.uniform(0.02, 0.3)],
        "plate": rng.permutation([rng.uniform(0.0002, 0.001), *rng.uniform(0.05, 0.25, 2)]),
        "rod": [radius_m, radius_m, rng.uniform(0.15, 0.5)],
    }[kind]
    return Obstacle(kind, position_m, rpy, np.array(half_m))
