"""The interface between a planner and each kind of model."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vla_ros.planner.decoding import Tokens

Images = Sequence[NDArray[np.uint8]]
"""RGB, each (height, width, 3), in the order of the views."""


class Model(Protocol):
    """What differs between kinds of planner.

    Attributes:
        network: A transformers model that continues a prompt.
        end_tokens: The tokens with which it ends an answer.
    """

    network: Any
    end_tokens: Collection[int]

    def prompt(self, images: Images, question: str) -> Mapping[str, Any]:
        """Return the network's arguments, for a batch of one."""

    def spellings(self, answer: str) -> list[Tokens]:
        """Return the token sequences with which the model might write an answer."""

    def text(self, tokens: Sequence[int]) -> str:
        """Return what the tokens say."""
