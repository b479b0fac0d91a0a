"""The L1 loss in standardised actions: of the network, and of holding still."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from vla_ros.contract import Contract
from vla_ros.policies.compact.network import CompactNetwork
from vla_ros.training.trainer.batches import BatchIndices, TrainingBatch
from vla_ros.training.trainer.distributed import TrainingGroup

_MAX_VALIDATION_SAMPLES = 1024


def summed_error(actions: Tensor, lesson: TrainingBatch, network: CompactNetwork) -> Tensor:
    """Return the sum over the valid steps of each one's mean error."""
    errors = ((actions - lesson.actions) / network.action.scale).abs().mean(dim=2)
    return (errors * lesson.valid).sum()


def hold_still(lesson: TrainingBatch, contract: Contract) -> Tensor | None:
    """Return the step (B, 1, dimensions) that moves no arm, or None if the state does not tell it.

    A gripper keeps the command of the chunk's first step: its state may be in other units.
    """
    still, column = lesson.actions[:, :1].clone(), 0
    for arm in contract.action.arms:
        values = still[:, 0, column : column + arm.dimensions - (arm.gripper is not None)]
        if arm.space == "joint_absolute" and set(arm.joints) <= set(contract.state_joints):
            joints = [contract.state_joints.index(name) for name in arm.joints]
            values.copy_(lesson.batch.state[:, -1, joints] / arm.scale)
        elif arm.space in ("joint_delta", "joint_velocity", "cartesian_delta"):
            values.zero_()
        else:
            return None
        column += arm.dimensions
    return still


def validation_orders(samples: int, group: TrainingGroup, size: int) -> list[BatchIndices]:
    """Return this process's part of a bounded number of samples, evenly spread."""
    chosen = np.linspace(0, samples - 1, min(samples, _MAX_VALIDATION_SAMPLES)).round().astype(int)
    own = chosen[group.rank :: group.size].tolist()
    return [(None, own[start : start + size]) for start in range(0, len(own), size)]


@torch.no_grad()
def validate(
    network: CompactNetwork,
    lessons: Iterable[TrainingBatch],
    contract: Contract,
    group: TrainingGroup,
) -> tuple[float, float | None]:
    """Return the network's loss, and that of holding still."""
    sums = torch.zeros(3, device=group.device)
    for lesson in lessons:
        still = hold_still(lesson, contract)
        sums[0] += lesson.valid.sum()
        sums[1] += summed_error(network(lesson.batch)[0], lesson, network)
        sums[2] += torch.nan if still is None else summed_error(still, lesson, network)
    steps, error, still_error = group.sum(sums).tolist()
    return error / steps, None if np.isnan(still_error) else still_error / steps
