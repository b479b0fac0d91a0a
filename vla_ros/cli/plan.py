"""`vla-ros plan`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from vla_ros.cli import options, planner_options
from vla_ros.cli.output import Output, printable, progress, remark
from vla_ros.cli.plan_tables import score_tables

if TYPE_CHECKING:
    from vla_ros.config.planner import PlannerSettings
    from vla_ros.planner.labelled import Sample
    from vla_ros.planner.planner import Planner


def plan(
    planner: Annotated[str | None, Option(metavar="KIND", help="senna or vlm.")] = None,
    checkpoint: Annotated[
        str | None, Option(metavar="NAME", help="A folder, or a hub name.")
    ] = None,
    image: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="An image. Repeat it for each view, in order."),
    ] = None,
    value: planner_options.Values = None,
    question: planner_options.Question = None,
    vocabulary: planner_options.Vocabulary = None,
    decoding: Annotated[
        str | None, Option(metavar="KIND", help="constrained (the default) or free.")
    ] = None,
    labelled: Annotated[
        Path | None, Option(metavar="FILE", help="Score the planner on this labelled set.")
    ] = None,
    image_root: planner_options.ImageRoot = None,
    config: planner_options.ConfigName = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Ask a planner for one decision, or score it on a labelled set."""
    from vla_ros.planner.labelled import read_labelled
    from vla_ros.planner.questions import question_for
    from vla_ros.planner.tuned import find_vlm, read_tuned

    if bool(image) == bool(labelled):
        raise BadParameter("give either --image for each view, or --labelled.")
    flags = {"kind": planner, "checkpoint": checkpoint, "question": question, "device": device}
    words: Any = vocabulary
    may_be_tuned = checkpoint and not config and planner in (None, "vlm")
    if tuned := read_tuned(find_vlm(checkpoint or "")[0]) if may_be_tuned else None:
        flags |= {"kind": "vlm", "question": question or tuned.question}
        words = vocabulary or tuned.vocabulary
    overrides = planner_options.overrides_of({**flags, "decoding": decoding}, words)
    settings, values = planner_options.settings_and_values(config, overrides, value)
    if tuned:
        settings = tuned.completed(settings)
    if labelled:
        samples = read_labelled(labelled, settings, values, image_root)
        _score(settings.model_copy(update={"views": samples[0].views}), samples, Output(as_json))
    else:
        _decide(settings, image or [], question_for(settings, values), Output(as_json))


def _decide(settings: "PlannerSettings", paths: list[Path], question: str, output: Output) -> None:
    from vla_ros.cli.image_files import read_image
    from vla_ros.planner.questions import check_askable

    check_askable(settings, len(paths), question)
    images = list(map(read_image, paths))
    answer = _load(settings).ask(images, question)
    verdict = f"{'calibrated ' * answer.calibrated}probability {answer.probability:.3f}"
    output.say(f"{printable(answer.text)} ({verdict if answer.decision else 'not an answer'})")
    output.figures(asdict(answer))


def _score(settings: "PlannerSettings", samples: list["Sample"], output: Output) -> None:
    from vla_ros.cli.image_files import read_image
    from vla_ros.planner.scores import calibration, score

    planner = _load(settings)
    with progress() as bars:
        answers = [
            planner.ask(list(map(read_image, sample.images)), sample.question)
            for sample in bars.track(samples, description="Asking")
        ]
    truths, decisions = [each.truth for each in samples], [each.decision for each in answers]
    right = [truth == decision for truth, decision in zip(truths, decisions, strict=True)]
    figures = score(settings.words, truths, decisions)
    figures["calibrated"] = all(each.calibrated for each in answers)
    # A text outside the vocabulary never stands, however sure the model is of it.
    probabilities = [each.probability if each.decision else 0.0 for each in answers]
    figures["calibration"] = calibration(probabilities, right)
    if figures["calibrated"]:
        figures["raw_calibration"] = calibration([each.raw_probability for each in answers], right)
    output.say(score_tables(figures))
    output.figures({**figures, "answers": list(map(asdict, answers))})


def _load(settings: "PlannerSettings") -> "Planner":
    """Importing torch takes seconds, so it comes after the checks."""
    from vla_ros.planner.planner import load_planner

    planner = load_planner(settings)
    for difference in planner.differences:
        remark(f"The probabilities are not calibrated: {difference}")
    return planner
