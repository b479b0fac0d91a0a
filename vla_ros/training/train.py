"""Trains `compact` on bags by behaviour cloning."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ValidationError
from rich.progress import Progress

from vla_ros.config import Config, to_ns
from vla_ros.contract import Action, Camera, Contract, Force, Gripper, SecondArm, Statistics
from vla_ros.errors import ConfigError, RecordingError
from vla_ros.policies.compact.language import DEFAULT_ENCODER, SentenceEncoder
from vla_ros.policies.compact.network import Architecture, Batch, CompactNetwork
from vla_ros.policies.compact.policy import write_checkpoint
from vla_ros.policies.device import choose_device, upload
from vla_ros.schema import explain
from vla_ros.training.samples import read_samples
from vla_ros.training.store import SampleStore

_IMAGE_SIDE = 96
_BATCH_SIZE = 64
_LEARNING_RATE = 2e-3
# In units of the embeddings' spread. Without it a wording can identify its episode.
_SENTENCE_NOISE = 0.7
# Hiding history and force now and then keeps the network from just continuing its own motion.
_HIDE_SHARE = 0.25


@dataclass(frozen=True)
class TrainingResult:
    """`loss` is the mean normalised L1 error over the last 100 steps."""

    episodes: int
    samples: int
    steps: int
    loss: float


def contract_for(config: Config) -> Contract:
    """Return the contract of a new `compact` for this robot, as yet without statistics."""
    sampling = config.sampling
    window_ns = to_ns(sampling.force_window_s) if sampling.force_window_s else None
    closure, second = Gripper(open=0, closed=1), None
    if config.second_arm:
        gripper = closure if config.second_gripper else None
        second = SecondArm(joints=config.second_arm.joints, gripper=gripper)
    try:
        return Contract(
            cameras=tuple(
                Camera(name=n, width=_IMAGE_SIDE, height=_IMAGE_SIDE) for n in config.cameras
            ),
            state_joints=config.joints,
            **sampling.for_new_contract(),
            force=Force(window_ns=window_ns) if config.force else None,
            action=Action(
                space="joint_delta",
                joints=config.arm.joints,
                gripper=closure if config.gripper else None,
                second_arm=second,
                chunk_length=sampling.chunk_length or 8,
            ),
            encoders={"text": DEFAULT_ENCODER},
        )
    except ValidationError as error:
        raise ConfigError(f"The sampling settings make no contract:\n{explain(error)}") from error


def train(
    bags: Sequence[Path], config: Config, out: Path, steps: int, seed: int, progress: Progress
) -> TrainingResult:
    """Train on `bags`, and write the checkpoint into `out`, a new or empty folder."""
    contract, device = contract_for(config), choose_device(config.device)
    encode = SentenceEncoder(contract.encoders["text"], device)
    with TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        reading = progress.track(bags, description="Reading bags")
        episodes = (list(read_samples(bag, contract, config)) for bag in reading)
        store = SampleStore(episodes, contract, Path(scratch))
        if not np.isfinite(store.actions).all():
            raise RecordingError("The recorded commands hold values that are not finite.")
        statistics = {
            "state": _statistics(store.state[:, -1], least_scale=0.01),
            "force": _statistics(store.force[:, -1], least_scale=0.5),
            "action": _statistics(store.actions[store.valid > 0], least_scale=0.01),
        }
        contract = contract.model_copy(update={"statistics": statistics})
        sentences = torch.stack([encode(text) for text in store.instructions])

        torch.manual_seed(seed)
        network = CompactNetwork(contract, Architecture(sentence_width=sentences.shape[1]))
        network.to(device)
        network.sentence_mean.copy_(sentences.mean(dim=0))
        network.sentence_scale.copy_((sentences - network.sentence_mean).std().clamp(min=0.01))
        loss = _fit(network, store, sentences, steps, np.random.default_rng(seed), progress)

        draft = Path(scratch) / "checkpoint"
        draft.mkdir()
        write_checkpoint(draft, contract, network)
        draft.rename(out)
        return TrainingResult(len(bags), len(store), steps, loss)


def _statistics(rows: NDArray[Any], least_scale: float) -> Statistics:
    scale = np.maximum(rows.std(axis=0, dtype=np.float64), least_scale)
    return Statistics(mean=rows.mean(axis=0, dtype=np.float64).tolist(), scale=scale.tolist())


def _fit(
    network: CompactNetwork,
    store: SampleStore,
    sentences: torch.Tensor,
    steps: int,
    rng: np.random.Generator,
    progress: Progress,
) -> float:
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, total_steps=steps + 1)
    bar = progress.add_task("Training", total=steps)
    recent, loss = [], float("nan")
    for step in range(1, steps + 1):
        rows = rng.integers(len(store), size=_BATCH_SIZE)
        batch = _augmented_batch(store, rows, sentences, float(network.sentence_scale), rng)
        wanted, valid = (upload(a[rows], sentences.device) for a in (store.actions, store.valid))
        errors = ((network(batch) - wanted) / network.action.scale).abs().mean(dim=2)
        error = (errors * valid).sum() / valid.sum()
        optimiser.zero_grad()
        error.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        recent.append(error.detach())
        if step % 100 == 0 or step == steps:
            loss, recent = float(torch.stack(recent).mean()), []
            progress.update(bar, completed=step, description=f"Training, loss {loss:.3f}")
    return loss


def _augmented_batch(
    store: SampleStore,
    rows: NDArray[np.int64],
    sentences: torch.Tensor,
    sentence_scale: float,
    rng: np.random.Generator,
) -> Batch:
    device = sentences.device
    history = store.mask.shape[1]
    no_history, no_force = rng.random((2, len(rows), 1)) < _HIDE_SHARE
    slots = np.where(no_history, history - 1, np.arange(history))
    mask = store.mask[rows] * (slots == np.arange(history))
    sentence = sentences[upload(store.instruction[rows], device)]
    return Batch(
        images=[upload(np.asarray(i[rows[:, None], slots]), device) for i in store.images],
        sentence=sentence + _SENTENCE_NOISE * sentence_scale * torch.randn_like(sentence),
        state=upload(store.state[rows[:, None], slots], device),
        force=upload(store.force[rows] * ~no_force[..., None], device),
        mask=upload(mask, device),
    )
