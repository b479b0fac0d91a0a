"""A checkpoint's rate, and how often it decides."""

from typing import Any

from vla_ros.config import to_ns
from vla_ros.contract import Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.dataset import Dataset
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.options import LeRobotOptions

# Caps the default time between decisions, because an episode may wait that long for its first.
_LONGEST_DECISION_NS = 1_000_000_000


def step_period_ns(
    contract: Contract | None, dataset: Dataset | None, options: LeRobotOptions
) -> int | None:
    """Return the time between two actions, which every source must agree on, if one has it."""
    periods = {
        "the contract": contract and contract.step_period_ns,
        f"the dataset {dataset and dataset.root}": dataset and to_ns(1 / dataset.info.fps),
        "the option fps": options.fps and to_ns(1 / options.fps),
    }
    known = {source: period for source, period in periods.items() if isinstance(period, int)}
    if known and max(known.values()) > 1.002 * min(known.values()):
        rates = ", and ".join(f"{1e9 / ns:.4g} Hz in {source}" for source, ns in known.items())
        raise ConfigError(f"The rate is {rates}. A policy runs at the rate of its dataset.")
    return next(iter(known.values()), None)


def is_dataset_contract(contract: Contract) -> bool:
    """Return whether a contract describes an export's single rows, and not a trained policy.

    `vla-ros export` leaves the chunk length and the history to the trainer.
    """
    return contract.action.chunk_length == contract.history == contract.decision_skip == 1


def with_timing(contract: Contract, files: CheckpointFiles, options: LeRobotOptions) -> Contract:
    """Fill in a dataset's contract from the checkpoint, or check a policy's against it."""
    ensemble = files.config.temporal_ensemble_coeff
    update: dict[str, Any] = {}
    if is_dataset_contract(contract):
        # The second half of a chunk covers the time that the next inference takes.
        skip = min(
            files.config.n_action_steps,
            files.steps // 2,
            round(_LONGEST_DECISION_NS / contract.step_period_ns),
        )
        update = {
            "history": files.history,
            "history_skip": contract.action_skip,
            "decision_skip": max(skip, 1) * contract.action_skip,
            "action": contract.action.model_copy(update={"chunk_length": files.steps}),
            # A single step would be overdue before it came.
            "mode": "synchronous" if files.steps == 1 else contract.mode,
        }
    else:
        _check(contract, files)
    contract = contract.model_copy(update=update)
    ensemble = contract.temporal_ensemble if ensemble is None else ensemble
    update = {"temporal_ensemble": ensemble if contract.mode == "asynchronous" else None}
    if skip := options.decision_skip or 0:
        if skip > (most := contract.action.chunk_length * contract.action_skip):
            raise ConfigError(
                f"The option decision_skip is {skip}, but a chunk lasts {most} frames."
            )
        update["decision_skip"] = skip
    return contract.model_copy(update=update)


def _check(contract: Contract, files: CheckpointFiles) -> None:
    ensemble, length = files.config.temporal_ensemble_coeff, contract.action.chunk_length
    facts = [
        ("history", contract.history, files.history),
        ("chunk_length", length, min(length, files.steps)),
    ]
    if files.history > 1:
        facts.append(("history_skip", contract.history_skip, contract.action_skip))
    for key, in_contract, in_checkpoint in facts:
        if in_contract != in_checkpoint:
            raise ConfigError(
                f"The contract has {key} {in_contract}, but the checkpoint has {in_checkpoint}. "
                "Correct the contract."
            )
    if ensemble is not None and contract.temporal_ensemble not in (None, ensemble):
        raise ConfigError(
            f"The contract has temporal_ensemble {contract.temporal_ensemble}, but the checkpoint "
            f"has {ensemble}. Remove it from the contract."
        )
