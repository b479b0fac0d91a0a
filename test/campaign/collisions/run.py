"""Plays and judges scenarios, and adds up their verdicts."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from campaign.collisions.contacts import FAMILIES, REACH_M, Judge
from campaign.collisions.robot import config_for
from campaign.collisions.scenario import SCENARIOS_IN_A_SCENE, home_for, scenario_for
from campaign.collisions.scene import scene_for
from campaign.collisions.world import World


@dataclass
class Verdict:
    """What came of one scenario. It holds only what JSON can.

    Attributes:
        collisions: Each pair that touched, with its depth and time.
        error: The traceback of an exception, which in a node would have ended the process.
        nearest_m: For each family that came within the judge's reach, the least distance.
        moved_rad: The furthest that a joint was from its start.
        held: Whether the arm was held, or faulted, with a collision as the reason.
        refused: The requests that were refused.
    """

    seed: int
    aim: str
    style: str
    event: str
    collisions: list[str] = field(default_factory=list)
    error: str = ""
    nearest_m: dict[str, float] = field(default_factory=dict)
    moved_rad: float = 0.0
    slowed: bool = False
    held: bool = False
    refused: list[str] = field(default_factory=list)


class Stage:
    """What the scenarios of one scene share."""

    def __init__(self, number, checking=True):
        self.scene, self._checking = scene_for(number), checking
        self.judge = Judge(self.scene)
        self.home = home_for(self.scene, self.judge)
        self._folder = TemporaryDirectory()
        self._config = cache(self._new_config)

    def world(self, scenario):
        config = self._config(scenario.event in ("force", "back_off"))
        return World(self.scene, scenario, config, self.judge)

    def play(self, seed):
        scenario = scenario_for(seed, self.scene, self.judge, self.home)
        verdict = Verdict(seed, scenario.aim, scenario.style, scenario.event)
        try:
            world = self.world(scenario)
            world.play()
        except Exception:
            verdict.error = traceback.format_exc()
            return verdict
        for (family, first, second), (distance_m, t) in world.nearest.items():
            least_m = verdict.nearest_m.get(family, REACH_M)
            verdict.nearest_m[family] = min(round(distance_m, 5), least_m)
            if distance_m <= 0:
                depth = f"{-1e3 * distance_m:.1f} mm deep at {t:.3f} s"
                verdict.collisions.append(f"{first} and {second}, {depth}")
        verdict.moved_rad, verdict.slowed = round(world.moved_rad, 3), world.slowed
        verdict.held = any(
            state in ("holding", "fault") and " would bring " in reason
            for _, state, reason in world.states
        )
        verdict.refused = sorted({name for name, _ in world.refusals})
        return verdict

    def close(self):
        self._folder.cleanup()

    def _new_config(self, force):
        return config_for(self.scene, Path(self._folder.name), self.home, self._checking, force)


def verdicts_of(seeds, checking=True):
    """Yield each seed's verdict. Without `checking`, the config turns collision checking off."""
    stage = None
    try:
        for seed in seeds:
            number = seed // SCENARIOS_IN_A_SCENE
            if stage is None or stage.scene.number != number:
                if stage:
                    stage.close()
                stage = Stage(number, checking)
            yield stage.play(seed)
    finally:
        if stage:
            stage.close()


def failure(verdict):
    """Return a line that says what went wrong, or an empty one."""
    found = verdict.error or "; ".join(verdict.collisions)
    return (
        found and f"seed {verdict.seed} ({verdict.aim}, {verdict.style}, {verdict.event}): {found}"
    )


def summary(verdicts):
    yield f"{'':<10}{'played':>8}{'collided':>10}{'moved':>8}{'slowed':>8}{'held':>8}"
    yield _row("all", verdicts)
    for key in ("aim", "style", "event"):
        yield ""
        for name in sorted({getattr(verdict, key) for verdict in verdicts}):
            yield _row(name, [verdict for verdict in verdicts if getattr(verdict, key) == name])
    yield f"\nwithin {1e3 * REACH_M:.0f} mm of      scenarios   nearest, 1%, median in mm"
    for family in FAMILIES:
        if found := [v.nearest_m[family] for v in verdicts if family in v.nearest_m]:
            figures = ", ".join(f"{1e3 * m:.1f}" for m in np.percentile(found, [0, 1, 50]))
            yield f"{family:<20}{len(found):>10}   {figures}"
    refused = Counter(name for verdict in verdicts for name in verdict.refused)
    yield f"\nrefused: {dict(refused)}; exceptions: {sum(bool(v.error) for v in verdicts)}"


def _row(name, verdicts):
    collided = sum(bool(verdict.collisions) for verdict in verdicts)
    moved = sum(verdict.moved_rad > 0.02 for verdict in verdicts)
    slowed, held = sum(v.slowed for v in verdicts), sum(v.held for v in verdicts)
    return f"{name:<10}{len(verdicts):>8}{collided:>10}{moved:>8}{slowed:>8}{held:>8}"
