"""The L1 loss in standardised actions: of the network, and of holding still."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from vla_ros.contract import Contract
from vla_ros.training.trainer.batches import BatchIndices, TrainingBatch
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.trainee import Trainee

# Bounds the time for which a validation holds up training, however much is held out.
_MAX_VALIDATION_SAMPLES = 1024


def summed_error(actions: Tensor, example: TrainingBatch, scale: Tensor) -> Tensor:
    """Return the L1 error of `actions`, averaged over dimensions and summed over valid steps.

    Args:
        actions: (B, steps, dimensions), or (B, 1, dimensions) to stand for every step.
        example: The recorded actions, and which of their steps are valid.
        scale: Each dimension's, by which its error is divided.
    """
    errors = ((actions - example.actions) / scale).abs().mean(dim=2)
    return (errors * example.valid).sum()


def hold_still(example: TrainingBatch, contract: Contract) -> Tensor | None:
    """Return the step (B, 1, dimensions) that moves no arm, or None if the state does not tell it.

    A gripper keeps the command of the chunk's first step: its state may be in other units.
    """
    still, column = example.actions[:, :1].clone(), 0
    for arm in contract.action.arms:
        values = still[:, 0, column : column + arm.dimensions - (arm.gripper is not None)]
        if arm.space == "joint_absolute" and set(arm.joints) <= set(contract.state_joints):
            joints = [contract.state_joints.index(name) for name in arm.joints]
            values.copy_(example.batch.state[:, -1, joints] / arm.scale)
        elif arm.space in ("joint_delta", "joint_velocity", "cartesian_delta"):
            values.zero_()
        else:
            return None
        column += arm.dimensions
    return still


def validation_indices(samples: int, group: TrainingGroup, size: int) -> list[BatchIndices]:
    """Return this process's batches of `size`, spread evenly over `samples` held-out samples."""
    chosen = np.linspace(0, samples - 1, min(samples, _MAX_VALIDATION_SAMPLES)).round().astype(int)
    own = chosen[group.rank :: group.size].tolist()
    return [(None, own[start : start + size]) for start in range(0, len(own), size)]


@torch.no_grad()
def validate(
    trainee: Trainee,
    examples: Iterable[TrainingBatch],
    contract: Contract,
    group: TrainingGroup,
) -> tuple[float, float | None]:
    """Return the network's loss, and that of holding still."""
    sums, scale = torch.zeros(3, device=group.device), trainee.action_scale
    for example in examples:
        still = hold_still(example, contract)
        sums[0] += example.valid.sum()
        sums[1] += summed_error(trainee.predict(example), example, scale)
        sums[2] += torch.nan if still is None else summed_error(still, example, scale)
    steps, error, still_error = group.sum(sums).tolist()
    return error / steps, None if np.isnan(still_error) else still_error / steps
