"""What a scenario's policy aims at, and what else happens, as a function of its seed."""

import random
from dataclasses import dataclass, field

import numpy as np

from campaign.collisions.lines import LineFinder
from campaign.scenario import Fault

SCENARIOS_IN_A_SCENE = 50
START_S = 0.25
CLOSED_M = 0.0425

STYLES = {"dash": 34, "graze": 28, "creep": 12, "shake": 10, "swerve": 16}
EVENTS = {
    "nothing": 36,
    "stop": 8,
    "halt": 8,
    "force": 8,
    "death": 8,
    "lost": 12,
    "held_up": 4,
    "home": 9,
    "back_off": 7,
}


@dataclass
class Scenario:
    """Poses are (arms, 6). The straight line from `start` to `goal` passes a contact of `aim`.

    Attributes:
        style: A `dash` heads deep into it, and a `creep` does so slowly. A `graze` only just
            touches. `shake` adds noise to each step, and `swerve` gives
            each chunk another goal near the first.
        speed: That of the fastest joint, in rad/s. It may be over the limit.
        event: What happens at `event_s`. In `home`, the goal is the config's home.
        faults: Those of the links to the controllers.
    """

    seed: int
    aim: str
    style: str
    start: np.ndarray
    goal: np.ndarray
    speed: float
    chunk_period_s: float
    inference_s: float
    event: str
    event_s: float
    event_length_s: float
    duration_s: float
    faults: list[Fault] = field(default_factory=list)


def home_for(scene, judge):
    return LineFinder(scene, judge, np.random.default_rng([22, scene.number])).clear_pose()


def scenario_for(seed, scene, judge, home):
    choose = random.Random(f"collision {seed}")
    style, event = (choose.choices(list(each), list(each.values()))[0] for each in (STYLES, EVENTS))
    velocity = scene.limits[0].min()
    speed = velocity * choose.uniform(*((0.15, 0.35) if style == "creep" else (0.5, 1.4)))
    finder = LineFinder(scene, judge, np.random.default_rng([20, seed]))
    if event == "home":
        style, line = "no policy", finder.towards(home)
    else:
        find = finder.grazing if style == "graze" else finder.into
        line = find(run_up_rad=choose.uniform(0, 0.25 * speed))
    # About when it would touch: the event is to come while the arm brakes for that, or just before.
    due_s = min(0.3 + np.abs(line.contact - line.start).max() / min(speed, velocity), 1.1)
    blend_s = 0.6 * (not scene.feedback and not scene.forward)
    scenario = Scenario(
        seed=seed,
        aim=line.aim,
        style=style,
        start=line.start,
        goal=line.goal,
        speed=speed,
        chunk_period_s=choose.uniform(0.12, 0.5),
        inference_s=choose.uniform(0.01, 0.11),
        event=event,
        event_s=START_S + blend_s + due_s * choose.uniform(0.4, 1.1),
        event_length_s=choose.choice([choose.uniform(0.02, 0.2), choose.uniform(0.2, 0.7)]),
        duration_s=blend_s + (2.6 if event in ("home", "back_off") else 1.6),
    )
    if event == "lost":
        kind, link = choose.choice(["silence", "loss"]), f"commands{choose.randrange(scene.arms)}"
        end_s = scenario.event_s + scenario.event_length_s
        scenario.faults.append(Fault(kind, scenario.event_s, end_s, link, choose.uniform(0.3, 0.9)))
    return scenario
