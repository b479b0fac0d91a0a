"""The cell's tasks, each with its wordings, scripted expert and judge."""

from collections.abc import Iterator

from vla_ros.config import Config
from vla_ros.sim.scene import Scene, evaluation_scene
from vla_ros.sim.tasks.pick import PICK
from vla_ros.sim.tasks.place import PLACE
from vla_ros.sim.tasks.press import PRESS
from vla_ros.sim.tasks.wipe import WIPE

TASKS = {"pick": PICK, "place": PLACE, "press": PRESS, "wipe": WIPE}


def stage(config: Config, episode: int) -> tuple[Scene, str]:
    """Return the layout and the instruction of the episode with this number."""
    settings = config.simulation
    scene = evaluation_scene(
        settings.seed, episode, settings.color, settings.light, settings.task, settings.target
    )
    return scene, TASKS[settings.task].instruction_for(scene, config.instruction)


def unnamed_targets(config: Config) -> Iterator[str]:
    """Yield a warning if the judge expects a colour or target that the instruction cannot name."""
    default = TASKS[config.simulation.task].instruction
    for key in ("color", "target"):
        named = f"{{{key}}}" in (config.instruction or default) or getattr(config.simulation, key)
        if f"{{{key}}}" in default and not named:
            yield (
                f"The instruction has no {{{key}}}, and nothing here reads it for one, so each "
                f"episode is judged against a random target. Give that as well (--{key}, or "
                f"{key}:=) to put it in the scene."
            )
