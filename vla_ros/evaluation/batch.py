"""Evaluates many bags, spread over the processes of `accelerate launch` where there are several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rich.progress import Progress

from vla_ros.config import Config
from vla_ros.distributed import ProcessGroup
from vla_ros.errors import VlaRosError
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.evaluation.results import BagResult
from vla_ros.policies.loading import load_for_robot

# Only the bags with the worst moments keep their images, which bounds the memory.
_BAGS_WITH_IMAGES = 8


@dataclass(frozen=True)
class Failure:
    path: str
    error: str


@dataclass(frozen=True)
class Evaluation:
    """One checkpoint on all the bags, in their order."""

    label: str
    results: list[BagResult]
    failures: list[Failure]


def _label(config: Config) -> str:
    """Return the policy's name in the report. A plug-in is named, as it may ignore `checkpoint`."""
    if config.policy == "compact":
        return config.checkpoint
    return f"{config.policy} ({config.checkpoint})" if config.checkpoint else config.policy


def evaluate_all(
    bags: Sequence[Path],
    config: Config,
    conditions: Conditions,
    group: ProcessGroup,
    progress: Progress,
) -> Evaluation:
    """Load the config's policy and evaluate it on every bag. A bag that fails is listed as such.

    Each process of the `group` takes every `size`-th bag, and all get the whole result.
    """
    device = group.gpu if group.gpu and config.device in ("auto", "cuda") else config.device
    policy = load_for_robot(config.model_copy(update={"device": device}))
    own = range(group.rank, len(bags), group.size)
    bar = progress.add_task("Evaluating", total=len(own))

    def advance(done: int, share: float) -> None:
        progress.update(bar, completed=done + share)

    outcomes: dict[int, BagResult | Failure] = {}
    for done, index in enumerate(own):
        try:
            on_progress = partial(advance, done)
            outcomes[index] = evaluate_bag(bags[index], policy, config, conditions, on_progress)
        except Exception as error:  # one bag's failure, of any kind, must not lose the others
            text = str(error) if isinstance(error, VlaRosError) else repr(error)
            outcomes[index] = Failure(str(bags[index]), text)
        _keep_worst_images(outcomes)
        advance(done, 1)

    outcomes = {index: each for share in group.gather(outcomes) for index, each in share.items()}
    _keep_worst_images(outcomes)
    ordered = [outcomes[index] for index in sorted(outcomes)]
    return Evaluation(
        _label(config),
        [outcome for outcome in ordered if isinstance(outcome, BagResult)],
        [outcome for outcome in ordered if isinstance(outcome, Failure)],
    )


def _keep_worst_images(outcomes: dict[int, BagResult | Failure]) -> None:
    """Drop the images of all but the worst bags, since the report shows only the worst moments."""
    held = {i: o for i, o in outcomes.items() if isinstance(o, BagResult) and o.moments}
    ranked = sorted(held, key=lambda index: (-held[index].moments[0].error, index))
    for index in ranked[_BAGS_WITH_IMAGES:]:
        outcomes[index] = replace(held[index], moments=[])
