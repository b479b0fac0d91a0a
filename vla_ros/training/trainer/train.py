"""Trains a policy on demonstrations by behaviour cloning."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from vla_ros.config import Config, load_config
from vla_ros.contract import Contract
from vla_ros.errors import ConfigError, RecordingError, suggest
from vla_ros.schema import explaining
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.loader.entry import VERSION as READING_VERSION
from vla_ros.training.loader.report import Report
from vla_ros.training.trainer import data_checks
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.resuming import READING_KEY, check_data, options_as_begun
from vla_ros.training.trainer.run_folder import RunFolder, RunRecord, json_differences
from vla_ros.training.trainer.trainee import Recipe
from vla_ros.training.trainer.training_loop import TrainingLoop, TrainingPlan

_log = logging.getLogger(__name__)
# What the dataset is given unless the caller says otherwise. The history, decision and action
# skips are not here, because a config may set them: see Sampling.for_new_contract.
DATASET_DEFAULTS: dict[str, Any] = {"sample_skip": 2, "jitter": 0.0, "keep": 1.0}
# By default a tenth of the episodes is held out, but no more than this many.
_MAX_DEFAULT_VALIDATION_EPISODES = 40
# How many samples are hashed to recognise a dataset. Hashing all would read every frame.
_FINGERPRINT_SAMPLES = 64


@dataclass(frozen=True)
class TrainingResult:
    """What a finished run reports.

    Attributes:
        episodes, samples: All that were read, those held out too.
        loss: The mean L1 error in standardised actions, over the last 100 steps, if any.
        samples_per_s: Of the optimiser steps and their loading, in all processes together.
        validation_loss: The same error on the held-out episodes, or None if there are none.
        hold_still_loss: That of a policy that does not move, on the same episodes.
        left_out, left_out_by_outcome: The episodes that do not count, in all and by outcome.
        dropped_frames: The other episodes' frames that are no sample, by cause.
        labels: Each note on where the actions came from, with its number of recordings.
    """

    episodes: int
    samples: int
    steps: int
    loss: float | None
    samples_per_s: float
    validation_episodes: int
    validation_loss: float | None = None
    hold_still_loss: float | None = None
    left_out: int = 0
    left_out_by_outcome: dict[str, int] = field(default_factory=dict)
    dropped_frames: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)


def train(
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    config: str | Path | Config | None = None,
    *,
    policy: str = "compact",
    init: str | Path | None = None,
    steps: int = 6000,
    seed: int = 0,
    batch_size: int = 64,
    learning_rate: float | None = None,
    lora_rank: int | None = None,
    validation: float | None = None,
    vision_encoder: str | None = None,
    text_encoder: str | None = None,
    workers: int = 0,
    save_every: int = 250,
    device: str | None = None,
    progress: Progress | None = None,
    say: Callable[[str], None] = _log.info,
    **dataset_options: Any,
) -> TrainingResult:
    """Write a checkpoint into `out`, or go on with the unfinished run that is there.

    The arguments are the flags of `vla-ros train`, and `dataset_options` are FrameSkipDataset's.
    Before the first step, `say` is told what was read and what was left out.
    """
    if config is not None and not isinstance(config, Config):
        config = load_config(config)
    with explaining("Bad setting for training"):
        plan = TrainingPlan(
            steps=steps,
            seed=seed,
            batch_size=batch_size,
            workers=workers,
            save_every=save_every,
            learning_rate=learning_rate,
        )
    recipe = _recipe(policy, init, lora_rank, vision_encoder, text_encoder)
    group = TrainingGroup(device or (config.device if config else "auto"))
    if batch_size % group.size:
        raise ConfigError(
            f"A batch of {batch_size} cannot be shared equally by {group.size} processes. "
            f"Give a multiple of {group.size} as --batch-size."
        )
    bars = progress if progress and group.rank == 0 else Progress(disable=True)
    options: dict[str, Any] = {"image_size": recipe.image_size, **DATASET_DEFAULTS}
    options |= {key: value for key, value in dataset_options.items() if value is not None}
    cache = {key: options.pop(key) for key in ("cache_dir", "cache_limit_gb") if key in options}
    given = {"processes": group.size, "validation": validation, **recipe.settings}
    given |= plan.model_dump(exclude={"workers", "save_every"}) | options
    settings = json.loads(json.dumps(given, default=str))

    def prepare() -> tuple[TrainingLoop, dict[str, Any], Report]:
        models = recipe.find_models()
        dataset = FrameSkipDataset(paths, config, seed=seed, progress=bars, **cache, **options)
        stored = Contract.model_validate(earlier.data["contract"]) if earlier else None
        training, held_out = _split(dataset, validation)
        if not training.contract.cameras:
            raise RecordingError(f"These recordings have no camera, but {policy} needs one.")
        contract = recipe.complete(training.contract, dataset.instructions, stored)
        validation_episodes = len(held_out.episodes) if held_out else 0
        if group.rank == 0:
            for line in data_checks.describe(dataset, validation_episodes, recipe.reader(contract)):
                say(line)
        if not stored:
            data_checks.check_learnable(dataset)
        if group.rank == 0:
            data_checks.warn_of_data(dataset)
            recipe.warn_of_instructions(contract, dataset.instructions)
            _warn_of_deployment(contract, config, dataset.instructions)
        data = {
            "episodes": len(dataset.episodes),
            "samples": len(dataset),
            "validation_episodes": validation_episodes,
            "fingerprint": _fingerprint(dataset),
            "contract": contract.model_dump(mode="json"),
            READING_KEY: READING_VERSION,
            **models,
        }
        if stored and _fit_alike(stored, contract):  # the weights so far are scaled by these
            contract = contract.model_copy(update={"statistics": stored.statistics})
        trainee = recipe.trainee(contract, training, held_out, seed, group)
        loop = TrainingLoop(trainee, training, held_out, contract, plan, group)
        return loop, data, dataset.report

    with RunFolder(Path(out).expanduser()) as folder:
        if earlier := group.on_main(folder.read):  # before the recordings, which are slow to read
            folder.check_same("settings", earlier.settings, settings)
            several = [paths] if isinstance(paths, str | Path) else paths
            expanded = [Path(path).expanduser() for path in several]
            options = options_as_begun(earlier.data, options, expanded, config)
        loop, data, report = group.once_per_machine_first(prepare)
        record = RunRecord(settings=settings, data=data)
        _check_agreement(group.gather(record))
        saved = group.on_main(lambda: _start_or_resume(folder, record))
        figures: dict[str, Any] = loop.run(saved, folder, bars)
        group.on_main(lambda: folder.finish(loop.trainee.write))
    figures.pop("learning_rate", None)
    counts = {key: data[key] for key in ("episodes", "samples", "validation_episodes")}
    return TrainingResult(steps=steps, **counts, **figures, **report.figures())


def _recipe(
    policy: str,
    init: str | Path | None,
    lora_rank: int | None,
    vision_encoder: str | None,
    text_encoder: str | None,
) -> Recipe:
    """Return how the kind of policy is trained. Each is imported only if it is asked for."""
    if policy == "compact":
        if init or lora_rank is not None:
            raise ConfigError("--init and --lora-rank are for --policy openvla-oft.")
        from vla_ros.training.trainer.compact import CompactRecipe

        return CompactRecipe(vision_encoder, text_encoder)
    if policy == "openvla-oft":
        if vision_encoder or text_encoder:
            raise ConfigError("openvla-oft has its own encoders; give only --init.")
        from vla_ros.training.trainer.openvla import OftRecipe

        return OftRecipe(init, lora_rank)
    cure = suggest(policy, ["compact", "openvla-oft"])
    if policy == "lerobot":
        cure = "Use `vla-ros export`, and then lerobot-train."
    raise ConfigError(f"The policy '{policy}' cannot be trained here. {cure}")


def _fit_alike(one: Contract, other: Contract) -> bool:
    """Whether two contracts' statistics have the same shapes."""
    first, second = ({k: len(s.mean) for k, s in each.statistics.items()} for each in (one, other))
    return first == second


def _split(
    dataset: FrameSkipDataset, validation: float | None
) -> tuple[FrameSkipDataset, FrameSkipDataset | None]:
    """Return the training set and the held-out set. `validation` is a count or a share."""
    if validation is None:
        validation = min(len(dataset.episodes) // 10, _MAX_DEFAULT_VALIDATION_EPISODES)
    if validation == 0:
        return dataset, None
    return dataset.split(validation=int(validation) if validation % 1 == 0 else validation)


def _warn_of_deployment(contract: Contract, config: Config | None, texts: Sequence[str]) -> None:
    """Warn now, and not after hours of training, of what would keep the checkpoint off a robot."""
    if contract.action.space == "undeclared":
        _log.warning(
            "This checkpoint cannot be deployed or evaluated, because nothing says which robot "
            "the dataset is of. For one that can, give that robot's file as --config."
        )
    elif config:
        try:
            config.check_against(contract)
        except ConfigError as error:
            _log.warning("Deployment will refuse this config as it stands: %s", error)
    if "" in texts:
        _log.warning(
            "Episodes that have no instruction are learned with an empty one. Give the words that "
            "the robot will be given as --instruction, or in the config."
        )


def _fingerprint(dataset: FrameSkipDataset) -> str:
    """Return a hash of some samples, which recognises the recordings even if they have moved.

    A change in the other samples shows in the contract's statistics, which are compared too.
    """
    digest = hashlib.sha256(json.dumps(sorted(dataset.instructions)).encode())
    for index in np.linspace(0, len(dataset) - 1, _FINGERPRINT_SAMPLES).astype(int).tolist():
        sample = dataset[index]
        for array in (*sample["images"].values(), sample["state"], sample["actions"]):
            digest.update(array.numpy().tobytes())
    return digest.hexdigest()[:16]


def _check_agreement(records: list[RunRecord]) -> None:
    """Raise RecordingError unless every process has the same settings and data."""
    for rank, record in enumerate(records):
        for key, first, other in json_differences(records[0].model_dump(), record.model_dump()):
            raise RecordingError(
                f"Process 0 has {key} {first}, and process {rank} has {other}. "
                "Give every machine the same recordings and flags."
            )


def _start_or_resume(folder: RunFolder, record: RunRecord) -> RunRecord:
    saved = folder.lock_and_read()
    if saved is None:
        folder.save(record, {})
        return record
    folder.check_same("settings", saved.settings, record.settings)
    check_data(folder, saved.data, record.data)
    return saved
