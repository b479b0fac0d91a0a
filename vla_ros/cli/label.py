"""`vla-ros label`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, progress, remark
from vla_ros.errors import ConfigError, RecordingError, suggest
from vla_ros.parameter_file import DEFAULT_CONFIG

if TYPE_CHECKING:
    from vla_ros.config import Config
    from vla_ros.config.planner import PlannerSettings
    from vla_ros.planner.labelling.objects import Objects


def label(
    paths: options.Bags,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the set and its images.")],
    fact: Annotated[
        str,
        Option(
            metavar="NAME",
            help="What yes means: held (by the gripper), contact (by force) or done (by outcome).",
        ),
    ] = "held",
    objects: Annotated[
        str | None,
        Option(
            "--object",
            metavar="KEY=NAME,...",
            help="For held: the names that instructions use for objects, to fill the blank {KEY}.",
        ),
    ] = None,
    contact_n: Annotated[
        float, Option(metavar="N", help="For contact: the force that counts as one, in newtons.")
    ] = 5.0,
    scenes: Annotated[
        int, Option(min=1, metavar="N", help="How many to take from each stretch with one answer.")
    ] = 2,
    view: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A camera; repeatable. Default: planner.views, or else all."),
    ] = None,
    config: options.ConfigName = DEFAULT_CONFIG,
    namespace: options.BagNamespace = "/",
    as_json: options.Json = False,
) -> None:
    """Make a labelled set for a planner from bags."""
    from vla_ros.config import load_config
    from vla_ros.planner.labelling.labeller import SET_FILE, Labeller, Labelling
    from vla_ros.recordings.bag_folders import find_bags
    from vla_ros.recordings.scratch import ScratchFolder

    robot = load_config(config, namespace=namespace)
    labelling = Labelling(fact, scenes, contact_n, _objects(objects))
    labelling.check_against(robot)
    settings = _with_views(robot, view)
    options.check_new_folder(out)
    bags, skipped, target = find_bags(paths), {}, out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with ScratchFolder(target.parent) as scratch:
        labeller = Labeller(labelling, robot, settings, scratch.path)
        with progress() as bars:
            for bag in bars.track(bags, description="Labelling"):
                try:
                    labeller.add(bag)
                except RecordingError as error:
                    skipped[str(bag)] = str(error)
        for line in (*labeller.warnings, *skipped.values()):
            remark(line)
        for reason, count in labeller.left_out.items():
            remark(f"Left out {count} scenes: {reason}.")
        if not labeller.samples:
            raise RecordingError(
                f"No scene shows for sure whether '{fact}' is true, so nothing was written. "
                "docs/planner.md says what each label needs."
            )
        labeller.write()
        scratch.path.replace(target)

    answers = Counter({"yes": 0, "no": 0})
    answers.update(sample.answer for sample in labeller.samples)
    episodes = len({sample.episode for sample in labeller.samples})
    for word in (word for word, count in answers.items() if not count):
        remark(f"No answer is {word}, so nothing can be learnt from this set alone.")
    output = Output(as_json)
    output.say(
        f"Wrote {out / SET_FILE}: {answers['yes']} yes and {answers['no']} no, from {episodes} "
        f"episodes; bags skipped: {len(skipped)}."
    )
    output.figures(
        {
            "samples": answers.total(),
            "answers": answers,
            "episodes": episodes,
            "left_out": labeller.left_out,
            "skipped": skipped,
            "out": str(out / SET_FILE),
        }
    )


def _objects(text: str | None) -> "Objects | None":
    from vla_ros.planner.labelling.objects import Objects

    if text is None:
        return None
    ((blank, names),) = options.key_values([text], "--object").items()
    return Objects(blank, names.split(","))


def _with_views(robot: "Config", views: list[str] | None) -> "PlannerSettings":
    """Return the settings by which planner_node would choose its frames."""
    from vla_ros.config.planner import PlannerSettings

    for name in views or ():
        if name not in robot.cameras:
            raise ConfigError(f"The config has no camera '{name}'. {suggest(name, robot.cameras)}")
    if views and len(set(views)) < len(views):
        raise BadParameter("a camera is given twice.", param_hint="--view")
    settings = robot.planner or PlannerSettings(kind="vlm", vocabulary={"answer": ("yes", "no")})
    return settings.model_copy(update={"views": tuple(views or settings.views or robot.cameras)})
