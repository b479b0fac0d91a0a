"""`vla-ros plan`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, aligned, printable, progress
from vla_ros.errors import InputError, suggest
from vla_ros.launching.description import given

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
    value: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Fills a blank in the question; repeatable. Senna's are speed and command.",
        ),
    ] = None,
    question: Annotated[
        str | None, Option(metavar="TEXT", help="For vlm: what to ask. {KEY} is a blank.")
    ] = None,
    vocabulary: Annotated[
        list[str] | None,
        Option(
            metavar="PART=WORD,...",
            help="For vlm: the words that one part of the answer may be; repeatable.",
        ),
    ] = None,
    decoding: Annotated[
        str | None, Option(metavar="KIND", help="constrained (the default) or free.")
    ] = None,
    labelled: Annotated[
        Path | None, Option(metavar="FILE", help="Score the planner on this labelled set.")
    ] = None,
    image_root: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder of the set's images. Default: the set's own."),
    ] = None,
    config: Annotated[
        str | None,
        Option(metavar="FILE", help="Take the planner from this config, or from a shipped one."),
    ] = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Ask a planner for one decision, or score it on a labelled set."""
    from vla_ros.planner.labelled import read_labelled
    from vla_ros.planner.questions import question_for

    if bool(image) == bool(labelled):
        raise BadParameter("give either --image for each view, or --labelled.")
    own = {"kind": planner, "checkpoint": checkpoint, "question": question, "device": device}
    overrides: dict[str, Any] = given({**own, "decoding": decoding})
    for part, words in options.key_values(vocabulary, "--vocabulary").items():
        overrides[f"vocabulary.{part}"] = words.split(",")
    settings, values = _settings(config, overrides)
    for key, text in options.key_values(value, "--set").items():
        if key not in settings.blanks:
            hint = suggest(key, settings.blanks) if settings.blanks else "It has none."
            raise InputError(f"The question has no blank '{key}'. {hint}")
        values[key] = text
    if labelled:
        _score(settings, read_labelled(labelled, settings, values, image_root), Output(as_json))
    else:
        _decide(settings, image or [], question_for(settings, values), Output(as_json))


def _decide(settings: "PlannerSettings", paths: list[Path], question: str, output: Output) -> None:
    from vla_ros.cli.image_files import read_image
    from vla_ros.planner.questions import check_askable

    check_askable(settings, len(paths), question)
    images = list(map(read_image, paths))
    answer = _load(settings).ask(images, question)
    verdict = f"probability {answer.probability:.3f}" if answer.decision else "not an answer"
    output.say(f"{printable(answer.text)} ({verdict})")
    output.figures(asdict(answer))


def _score(settings: "PlannerSettings", samples: list["Sample"], output: Output) -> None:
    from vla_ros.cli.image_files import read_image
    from vla_ros.planner.scores import score

    planner = _load(settings)
    with progress() as bars:
        answers = [
            planner.ask(list(map(read_image, sample.images)), sample.question)
            for sample in bars.track(samples, description="Asking")
        ]
    truths, decisions = [each.truth for each in samples], [each.decision for each in answers]
    figures = score(settings.words, truths, decisions)
    output.say(_score_tables(figures))
    output.figures({**figures, "answers": list(map(asdict, answers))})


def _load(settings: "PlannerSettings") -> "Planner":
    """Importing torch takes seconds, so it comes after the checks."""
    from vla_ros.planner.planner import load_planner

    return load_planner(settings)


def _settings(
    config: str | None, overrides: Mapping[str, Any]
) -> tuple["PlannerSettings", dict[str, str]]:
    """Return the settings, and the values that the config itself gives."""
    from vla_ros.config import load_platform, validated
    from vla_ros.config.planner import INSTRUCTION, PlannerSettings

    if config is None:
        if "kind" not in overrides:
            raise BadParameter("give senna or vlm, or a --config.", param_hint="--planner")
        return validated(PlannerSettings, overrides, "Bad setting for the planner"), {}
    platform = load_platform(config, {f"planner.{key}": value for key, value in overrides.items()})
    instruction = {INSTRUCTION: platform.instruction} if platform.instruction else {}
    return platform.planner_settings(), instruction


def _score_tables(figures: Mapping[str, Any]) -> str:
    def accuracy(of: Mapping[str, float]) -> str:
        return f"accuracy {of['accuracy']:.1%}, majority answer {of['majority_accuracy']:.1%}"

    lines = [f"{figures['samples']} samples: {accuracy(figures)}, invalid {figures['invalid']}."]
    for name, part in figures["parts"].items():
        said = list(next(iter(part["confusion"].values())))
        rows = [["true \\ said", *said, "F1"]]
        for word, counts in part["confusion"].items():
            f1 = part["f1"][word]
            rows.append([word, *map(str, counts.values()), "-" if f1 is None else f"{f1:.2f}"])
        lines += ["", f"{name}: {accuracy(part)}"]
        lines += aligned(rows, ">" * len(rows[0]))
    return "\n".join(lines)
