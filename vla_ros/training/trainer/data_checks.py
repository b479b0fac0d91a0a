"""What is said of the data before training begins, and what is refused."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from vla_ros.contract import Encoder
from vla_ros.errors import RecordingError
from vla_ros.policies.compact.instructions import Vocabulary
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.loader.movement import takes_positions

_log = logging.getLogger(__name__)
# Losing more than this share of the frames, other than at episodes' ends, calls for a warning.
_MAX_DROPPED_SHARE = 0.1
# So many samples show whether a camera's picture ever changes.
_IMAGES_COMPARED = 16
_EXAMPLES_SHOWN = 3


def describe(dataset: FrameSkipDataset, held_out: int, reader: str) -> Iterator[str]:
    """Yield what there is to train on, and what was left out."""
    episodes, texts = len(dataset.episodes), len(dataset.instructions)
    yield (
        f"Read {len(dataset)} samples from {episodes} episode{'s' * (episodes != 1)}, of which "
        f"{held_out} held out; {texts} instruction{'s' * (texts != 1)}, for {reader}."
    )
    yield from dataset.report.lines()


def check_learnable(dataset: FrameSkipDataset) -> None:
    """Raise RecordingError if no episode shows the robot doing what it was told."""
    arm, commands, gripper, far = (
        any(getattr(each, part) for each in dataset.movements)
        for part in ("arm", "commands", "gripper", "far")
    )
    if not (arm or commands or gripper):
        why = "nothing moves in them. Record while the robot does the task"
    elif not (commands or gripper):
        why = (
            "the arm moves, but its commands never change. Give the topic that it really follows "
            "as arm.command_topic, or record without that topic"
        )
    elif far and not arm:
        why = (
            "the arm's commands change, but nothing moves in its joint states. Check that the arm "
            "was enabled, and that joint_states names its driver's topic"
        )
    else:
        return
    raise RecordingError(f"Nothing can be learnt from these recordings: {why}.")


def warn_of_data(dataset: FrameSkipDataset) -> None:
    """Warn of what leaves something to learn, but is probably a mistake."""
    dropped = dataset.report.lost
    if dropped.total() > _MAX_DROPPED_SHARE * (frames := dropped.total() + len(dataset)):
        cause = dropped.most_common(1)[0][0]
        _log.warning(
            "%d of %d frames are dropped, most because %s.", dropped.total(), frames, cause
        )
    positions, faulty = takes_positions(dataset.contract), []
    for name, moves in zip(dataset.episodes, dataset.movements, strict=True):
        if not (moves.commands or moves.gripper) or (positions and moves.arm != moves.commands):
            faulty.append(name)
    if faulty:
        _log.warning(
            "In %d of %d episodes the arm or its commands stand still throughout: %s.",
            *(len(faulty), len(dataset.episodes), _some(faulty)),
        )
    indices = np.linspace(0, len(dataset) - 1, _IMAGES_COMPARED).astype(int).tolist()
    first, *others = (dataset[index]["images"] for index in indices)
    for name, pixels in first.items():
        if all(other[name].equal(pixels) for other in others):
            _log.warning("The camera '%s' shows the same picture throughout.", name)


def warn_of_instructions(texts: Sequence[str], encoder: Encoder) -> None:
    """Name the instructions that the encoder cannot tell apart, or cannot read."""
    vocabulary = Vocabulary(encoder)
    cure = "Reword them, or give another --text-encoder, such as multilingual"
    groups = vocabulary.confused(texts)
    for group in groups[:_EXAMPLES_SHOWN]:
        _log.warning(
            "%s cannot tell these instructions apart, so the policy acts alike on them: %s. %s.",
            *(encoder.name, _some(group), cure),
        )
    if more := len(groups[_EXAMPLES_SHOWN:]):
        _log.warning("It confuses %d more groups of instructions.", more)
    if unreadable := [text for text in texts if vocabulary.unreadable(text)]:
        _log.warning(
            "%s cannot read all of %s. %s.",
            *(encoder.name, _some(unreadable), cure),
        )


def _some(texts: Sequence[str]) -> str:
    more = len(texts[_EXAMPLES_SHOWN:])
    return ", ".join(map(repr, texts[:_EXAMPLES_SHOWN])) + f" and {more} more" * bool(more)
