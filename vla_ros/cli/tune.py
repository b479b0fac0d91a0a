"""`vla-ros tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from vla_ros.cli import options, planner_options
from vla_ros.cli.output import Output, progress, remark
from vla_ros.cli.plan_tables import score_tables
from vla_ros.errors import ConfigError, RecordingError

if TYPE_CHECKING:
    from vla_ros.config.planner import PlannerSettings


def tune(
    labelled: Annotated[
        Path, Argument(metavar="FILE", help="A labelled set whose samples name their episodes.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the checkpoint.")],
    checkpoint: Annotated[
        str | None, Option(metavar="NAME", help="The base model: a folder, or a hub name.")
    ] = None,
    question: planner_options.Question = None,
    vocabulary: planner_options.Vocabulary = None,
    value: planner_options.Values = None,
    image_side: Annotated[
        int | None,
        Option(
            min=16,
            max=4096,
            metavar="PIXELS",
            help="For SmolVLM and Idefics3: a smaller size for each view, which is faster.",
        ),
    ] = None,
    epochs: Annotated[int, Option(min=1, max=1000, metavar="N", help="Passes over the set.")] = 2,
    batch_size: Annotated[int, Option(min=1, metavar="N", help="Samples in each step.")] = 8,
    learning_rate: Annotated[float, Option(metavar="X", help="The highest one.")] = 5e-4,
    held_out: Annotated[
        float, Option(metavar="SHARE", help="Of the episodes, to calibrate on. At most 0.5.")
    ] = 0.2,
    seed: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="Chooses those, and the order.")
    ] = 0,
    image_root: planner_options.ImageRoot = None,
    config: planner_options.ConfigName = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Fine-tune a planner on a labelled set, and calibrate it."""
    from vla_ros.cli.image_files import read_image
    from vla_ros.planner.labelled import read_labelled
    from vla_ros.planner.tuning.held_out import split

    if not 0 < held_out <= 0.5:
        raise BadParameter("it must be above 0, and at most 0.5.", param_hint="--held-out")
    if not 0 < learning_rate <= 1:
        raise BadParameter("it must be above 0, and at most 1.", param_hint="--learning-rate")
    options.check_new_folder(out)
    flags = {"checkpoint": checkpoint, "question": question, "device": device}
    overrides = planner_options.overrides_of(
        flags if config else {"kind": "vlm", **flags}, vocabulary
    )
    settings, values = planner_options.settings_and_values(config, overrides, value)
    _check_trainable(settings)
    samples = read_labelled(labelled, settings, values, image_root)
    if not samples[0].views:
        raise RecordingError(
            f"{labelled} does not say which camera each image is from. Add a list such as "
            '"views": ["scene", "wrist"] to it, or give a --config that has planner.views.'
        )
    training, aside = split(samples, settings.words, held_out, seed)
    processor = dict(settings.processor)
    if image_side:
        # The processor resizes twice: to `size`, keeping the shape, and then to a square.
        processor["size"] = {"longest_edge": 2 * image_side}
        processor["max_image_size"] = {"longest_edge": image_side}
    settings = settings.model_copy(update={"views": samples[0].views, "processor": processor})

    from vla_ros.planner.tuning.fine_tune import Schedule, fine_tune  # torch, after the checks

    schedule = Schedule(epochs, batch_size, learning_rate, seed)
    with progress() as bars:
        figures = fine_tune(
            settings,
            training,
            aside,
            schedule,
            out,
            lambda sample: list(map(read_image, sample.images)),
            bars.track,
        )
    scores, output = figures["held_out"], Output(as_json)
    output.say(
        f"Wrote {out}: trained on {len(training)} samples, temperature "
        f"{figures['temperature']:.2f}. On the {scores['episodes']} episodes that were held out:"
    )
    output.say(score_tables(scores))
    if scores["accuracy"] <= scores["majority_accuracy"]:
        remark("It is no better than the majority answer. Give it more episodes, or more --epochs.")
    output.figures(figures)


def _check_trainable(settings: "PlannerSettings") -> None:
    from vla_ros.planner.tuned import find_vlm, read_tuned

    if settings.kind != "vlm":
        raise ConfigError(
            "Only a vlm planner can be fine-tuned here. Senna has its own training code, and is "
            "already trained for its one question."
        )
    if not settings.question:
        raise ConfigError("vlm needs a question: planner.question, or --question")
    if settings.checkpoint and (tuned := read_tuned(find_vlm(settings.checkpoint)[0])):
        raise ConfigError(
            f"{settings.checkpoint} is fine-tuned already, and may have learnt from the episodes "
            f"that would be held out. Give its base as --checkpoint: {tuned.base.name}"
        )
