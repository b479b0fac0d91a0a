"""What a task is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vla_ros.sim.expert import Expert
from vla_ros.sim.judging import Judge
from vla_ros.sim.scene import Scene

OPENINGS = ("", "", "", "please ", "robot, ", "now ", "can you ", "I want you to ", "go and ")


@dataclass(frozen=True)
class Task:
    """One of the cell's tasks.

    Attributes:
        instruction: The default wording, in which {color} and {target} are filled in.
        wordings: Lists of phrases. A demonstration's instruction joins one from each list.
        expert: The script that demonstrates it.
        judge: What decides whether an attempt succeeded.
    """

    instruction: str
    wordings: Sequence[Sequence[str]]
    expert: type[Expert]
    judge: type[Judge]

    def demonstration_phrasing(self, rng: np.random.Generator) -> str:
        return "".join(map(rng.choice, self.wordings))

    def instruction_for(self, scene: Scene, phrasing: str = "") -> str:
        text = phrasing or self.instruction
        return text.replace("{color}", scene.colors[0]).replace("{target}", scene.target)
