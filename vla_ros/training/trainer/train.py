"""Trains `compact` on demonstrations by behaviour cloning."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from vla_ros.config import Config, load_config
from vla_ros.contract import FORCE, Contract
from vla_ros.errors import ConfigError, RecordingError
from vla_ros.policies.compact.cameras import PATCH_SIDE
from vla_ros.policies.compact.language import DEFAULT_ENCODER
from vla_ros.policies.compact.vision import resolve_vision_encoder
from vla_ros.schema import explaining
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.fitting import Fitting, Plan
from vla_ros.training.trainer.run_folder import Record, RunFolder, Saved, json_differences

_log = logging.getLogger(__name__)
# What the dataset is given unless the caller says otherwise. The history, decision and action
# skips are not here, because a config may set them: see Sampling.for_new_contract.
DATASET_DEFAULTS: dict[str, Any] = {"image_size": 96, "sample_skip": 2, "jitter": 0.0, "keep": 1.0}
_PRETRAINED_IMAGE_SIZE = 224
_MAX_DEFAULT_VALIDATION = 40
_FINGERPRINT_SAMPLES = 64


@dataclass(frozen=True)
class TrainingResult:
    """Losses are mean L1 errors in standardised actions, and `loss` is over the last 100 steps.

    `episodes` and `samples` count all that were read, those held out too. `samples_per_s` is of
    the optimiser steps and their loading, in all processes together.
    """

    episodes: int
    samples: int
    steps: int
    loss: float
    samples_per_s: float
    validation_episodes: int
    validation_loss: float | None = None
    hold_still_loss: float | None = None


def train(
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    config: str | Path | Config | None = None,
    *,
    steps: int = 6000,
    seed: int = 0,
    batch_size: int = 64,
    validation: float | None = None,
    vision_encoder: str | None = None,
    workers: int = 0,
    save_every: int = 250,
    device: str | None = None,
    progress: Progress | None = None,
    **dataset_options: Any,
) -> TrainingResult:
    """Write a checkpoint into `out`, or go on with the unfinished run that is there.

    The arguments are the flags of `vla-ros train`, and `dataset_options` are FrameSkipDataset's.
    """
    if config is not None and not isinstance(config, Config):
        config = load_config(config)
    with explaining("Bad setting for training"):
        plan = Plan(
            steps=steps, seed=seed, batch_size=batch_size, workers=workers, save_every=save_every
        )
    group = TrainingGroup(device or (config.device if config else "auto"))
    if batch_size % group.size:
        raise ConfigError(
            f"A batch of {batch_size} cannot be shared equally by {group.size} processes. "
            f"Give a multiple of {group.size} as --batch-size."
        )
    bars = progress if progress and group.rank == 0 else Progress(disable=True)
    options: dict[str, Any] = DATASET_DEFAULTS | (
        {"image_size": _PRETRAINED_IMAGE_SIZE} if vision_encoder else {}
    )
    options |= {key: value for key, value in dataset_options.items() if value is not None}
    cache_dir = options.pop("cache_dir", None)
    given = {"processes": group.size, "validation": validation, "vision_encoder": vision_encoder}
    given |= plan.model_dump(exclude={"workers", "save_every"}) | options
    settings = json.loads(json.dumps(given, default=str))

    def prepare() -> tuple[Fitting, Contract, dict[str, Any]]:
        encoders = {"text": DEFAULT_ENCODER}
        if vision_encoder:
            encoders["vision"] = resolve_vision_encoder(vision_encoder)
        dataset = FrameSkipDataset(
            paths, config, seed=seed, cache_dir=cache_dir, progress=bars, **options
        )
        training, held_out = _split(dataset, validation)
        contract = training.contract.model_copy(update={"encoders": encoders})
        _check_cameras(contract)
        if group.rank == 0:
            _warn_of_deployment(contract, config, dataset.instructions)
        data = {
            "episodes": len(dataset.episodes),
            "samples": len(dataset),
            "validation_episodes": len(held_out.episodes) if held_out else 0,
            "fingerprint": _fingerprint(dataset),
            "contract": contract.model_dump(mode="json"),
        }
        return Fitting(training, held_out, contract, plan, group), contract, data

    with RunFolder(Path(out).expanduser()) as folder:
        if earlier := group.on_main(folder.read):  # before the recordings, which are slow to read
            folder.check_same("settings", earlier.record.settings, settings)
            if "sensors" not in options and not earlier.record.data["contract"].get("sensors"):
                options["sensors"] = ()
                _warn_of_unread_sensors(config)
        fitting, contract, data = group.in_turn(prepare)
        record = Record(settings=settings, data=data)
        _check_agreement(group.gather(record))
        saved = group.on_main(lambda: _begin(folder, record))
        figures: dict[str, Any] = fitting.run(saved, folder, bars)
        group.on_main(lambda: folder.finish(contract, fitting.network))
    del figures["learning_rate"]
    counts = {key: data[key] for key in ("episodes", "samples", "validation_episodes")}
    return TrainingResult(steps=steps, **counts, **figures)


def _warn_of_unread_sensors(config: Config | None) -> None:
    """Release 0.1.0 read only the first arm's force, and a run keeps the inputs that it began with."""
    if names := [name for name in (config.all_sensors if config else ()) if name != FORCE]:
        _log.warning(
            "This run began without %s, and goes on so. To train with every sensor, give a new "
            "folder as --out.",
            ", ".join(names),
        )


def _split(
    dataset: FrameSkipDataset, validation: float | None
) -> tuple[FrameSkipDataset, FrameSkipDataset | None]:
    if validation is None:
        validation = min(len(dataset.episodes) // 10, _MAX_DEFAULT_VALIDATION)
    if validation == 0:
        return dataset, None
    return dataset.split(validation=int(validation) if validation % 1 == 0 else validation)


def _check_cameras(contract: Contract) -> None:
    if not contract.cameras:
        raise RecordingError("These recordings have no camera, but compact needs at least one.")
    for camera in contract.cameras:
        if min(camera.width or 0, camera.height or 0) < PATCH_SIDE:
            raise ConfigError(
                f"The image size is {camera.width}x{camera.height}, but compact needs at least "
                f"{PATCH_SIDE} pixels a side."
            )


def _warn_of_deployment(contract: Contract, config: Config | None, texts: Sequence[str]) -> None:
    """Say before the hours of training what would otherwise show only after them."""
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
    """Tell recordings apart by content, so that they may move. Statistics cover the other rows."""
    digest = hashlib.sha256(json.dumps(sorted(dataset.instructions)).encode())
    for index in np.linspace(0, len(dataset) - 1, _FINGERPRINT_SAMPLES).astype(int).tolist():
        sample = dataset[index]
        for array in (*sample["images"].values(), sample["state"], sample["actions"]):
            digest.update(array.numpy().tobytes())
    return digest.hexdigest()[:16]


def _check_agreement(records: list[Record]) -> None:
    for rank, record in enumerate(records):
        for key, first, other in json_differences(records[0].model_dump(), record.model_dump()):
            raise RecordingError(
                f"Process 0 has {key} {first}, and process {rank} has {other}. "
                "Give every machine the same recordings and flags."
            )


def _begin(folder: RunFolder, record: Record) -> Saved:
    saved = folder.claim()
    if saved is None:
        folder.save(record, {})
        return Saved(record, {})
    folder.check_same("settings", saved.record.settings, record.settings)
    folder.check_same("data", _unsigned(saved.record.data), _unsigned(record.data))
    return saved


def _unsigned(data: dict[str, Any]) -> dict[str, Any]:
    """A stored run may lack `force.acts_on`. A real change of sign shows in the statistics."""
    contract = data["contract"]
    force = contract.get("force") and contract["force"] | {"acts_on": None}
    return data | {"contract": contract | {"force": force}}
