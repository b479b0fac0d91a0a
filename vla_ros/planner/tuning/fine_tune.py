"""From a labelled set to a fine-tuned planner's folder."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import get_linear_schedule_with_warmup

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.planner.adapter import Adapter
from vla_ros.planner.calibration import fit_temperature, scaled
from vla_ros.planner.labelled import Sample
from vla_ros.planner.planner import Planner
from vla_ros.planner.scores import calibration, score
from vla_ros.planner.tuned import PLANNER_FILE, Base, HeldOut, Tuned
from vla_ros.planner.tuning.examples import Example, Examples, ReadImages
from vla_ros.planner.vlm import DEFAULT_CHECKPOINT, Vlm
from vla_ros.recordings.scratch import ScratchFolder

Track = Callable[..., Iterable[Any]]
"""Takes a sequence and a `description`, and yields its items while it shows the progress."""

_RANK = 8
# Of the steps: the learning rate rises for these, and then falls to 0.
_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 1.0
# The second is low, so that the large gradients of the first steps do not damp the rest.
_ADAM_BETAS = (0.9, 0.95)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int


def fine_tune(
    settings: PlannerSettings,
    training: Sequence[Sample],
    held_out: Sequence[Sample],
    schedule: Schedule,
    out: Path,
    read_images: ReadImages,
    track: Track,
) -> dict[str, Any]:
    """Train, calibrate and write the folder.

    Args:
        settings: A vlm with its question and views. Its checkpoint is the base.
        training, held_out: From `held_out.split`.
        schedule: How long and how fast to train.
        out: A new or empty folder.
        read_images: Gives a sample's images.
        track: Shows the progress.

    Returns:
        The figures of `vla-ros tune --json`.
    """
    base = Base.pin(settings.checkpoint or DEFAULT_CHECKPOINT)
    pinned = {"checkpoint": base.checkpoint(out), "decoding": "constrained"}
    settings = settings.model_copy(update=pinned)
    planner = Planner(model := Vlm(settings), settings)
    answers = planner.vocabulary.answers
    for sample in held_out:  # a bad one would otherwise be met only after the training
        model.prompt(read_images(sample), sample.question)
    out.mkdir(parents=True, exist_ok=True)
    with ScratchFolder(out.resolve().parent) as scratch:
        examples = Examples(model, answers, training[0], read_images, scratch.path)
        prepared = list(map(examples.prepare, track(training, description="Encoding")))
        torch.manual_seed(schedule.seed)
        adapter = Adapter(model.network, _RANK)
        losses = _train(model.network, examples, prepared, schedule, track)
    adapter.save(out)

    # Asked just as planner_node asks, so that the temperature is for the probabilities it gets.
    said = [
        planner.ask(read_images(sample), sample.question)
        for sample in track(held_out, description="Calibrating")
    ]
    truths, decisions = [each.truth for each in held_out], [each.decision for each in said]
    right = [truth == decision for truth, decision in zip(truths, decisions, strict=True)]
    raw = [each.probability for each in said]
    temperature = fit_temperature(raw, right, len(answers))
    scores = score(settings.words, truths, decisions)
    scores["calibration"] = calibration([scaled(p, temperature, len(answers)) for p in raw], right)
    scores["raw_calibration"] = calibration(raw, right)
    scores["episodes"] = len({sample.episode for sample in held_out})
    tuned = Tuned(
        base=base,
        rank=_RANK,
        question=settings.question,
        vocabulary=settings.words,
        views=settings.views,
        processor=settings.processor,
        temperature=temperature,
        held_out=HeldOut(**{key: scores[key] for key in HeldOut.model_fields}),
    )
    (out / PLANNER_FILE).write_text(tuned.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return {
        "samples": len(training),
        "losses": losses,
        "temperature": temperature,
        "held_out": scores,
        "out": str(out),
    }


def _train(
    network: Any, examples: Examples, prepared: list[Example], schedule: Schedule, track: Track
) -> list[float]:
    """Return each step's loss."""
    batches = _batches(prepared, schedule)
    weights = [each for each in network.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(weights, schedule.learning_rate, _ADAM_BETAS, weight_decay=0)
    warm_up = int(_WARM_UP_SHARE * len(batches))
    rates = get_linear_schedule_with_warmup(optimiser, warm_up, len(batches))  # type: ignore[no-untyped-call]
    scaler = torch.GradScaler(network.device.type, enabled=network.dtype == torch.float16)
    losses: list[float] = []
    for batch in track(batches, description="Training"):
        optimiser.zero_grad()
        try:
            loss = examples.loss(batch)
            scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        except torch.OutOfMemoryError as error:
            raise ConfigError(f"{network.device} is out of memory. Lower --batch-size.") from error
        if not loss.isfinite():
            raise CheckpointError(
                f"The loss is {loss.item()} at step {len(losses) + 1}. Lower --learning-rate, or "
                "set planner.dtype to bfloat16 or float32."
            )
        scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM)
        scaler.step(optimiser)
        scaler.update()
        rates.step()
        losses.append(loss.item())
    return losses


def _batches(prepared: list[Example], schedule: Schedule) -> list[list[Example]]:
    """Shuffle scenes, not samples: two questions about one scene show what decides the answer."""
    by_scene = defaultdict(list)
    for example in prepared:
        by_scene[tuple(example.sample.images)].append(example)
    scenes, shuffler = list(by_scene.values()), random.Random(schedule.seed)
    order = [
        example
        for _ in range(schedule.epochs)
        for scene in shuffler.sample(scenes, len(scenes))
        for example in scene
    ]
    size = schedule.batch_size
    return [order[start : start + size] for start in range(0, len(order), size)]
