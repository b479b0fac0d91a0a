"""Greedy decoding: within a set of answers, or free."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import takewhile

import torch
from torch import Tensor

Tokens = tuple[int, ...]
NextLogits = Callable[[Sequence[int]], Tensor]
"""Gives the logits of the token that follows the answer so far. Each call is a model's pass."""


def constrained(next_logits: NextLogits, spellings: Mapping[Tokens, str]) -> tuple[str, float]:
    """Decode greedily, allowing only tokens that lead to one of the answers.

    The model runs only where the answers differ. The tokens that they share are fed in at once.

    Args:
        next_logits: The model.
        spellings: Each token sequence that is allowed, and the answer that it spells.

    Returns:
        The answer, and its probability given that one of the answers is said.
    """
    probability = 1.0
    while len(set(spellings.values())) > 1:
        # `said` is the prefix that all the remaining spellings share.
        columns = map(set, zip(*spellings, strict=False))
        said = tuple(column.pop() for column in takewhile(lambda each: len(each) == 1, columns))
        branches: dict[int | None, dict[Tokens, str]] = defaultdict(dict)
        for tokens, answer in spellings.items():
            branches[tokens[len(said)] if tokens != said else None][tokens] = answer
        shares = _branch_probabilities(next_logits(said), branches)
        # "Yes" and "yes" are one choice, and must not lose to "no" by splitting its vote.
        choices: dict[frozenset[str], list[int | None]] = defaultdict(list)
        for token, branch in branches.items():
            choices[frozenset(branch.values())].append(token)
        chosen = max(choices.values(), key=lambda tokens: sum(map(shares.__getitem__, tokens)))
        probability *= sum(shares[token] for token in chosen)
        spellings = branches[max(chosen, key=shares.__getitem__)]
    return next(iter(spellings.values())), min(probability, 1.0)


def _branch_probabilities(
    logits: Tensor, branches: Collection[int | None]
) -> dict[int | None, float]:
    """Return the probability of each branch's next token, normalised over the branches.

    The branch None is an answer that ends here. It gets every token that continues no other.
    """
    tokens = [token for token in branches if token is not None]
    scores = logits[tokens]
    if None in branches:
        others = logits.index_fill(0, torch.tensor(tokens), -torch.inf)
        scores = torch.cat([scores, others.logsumexp(0, keepdim=True)])
    return dict(zip([*tokens, None], scores.double().softmax(0).tolist(), strict=False))


def free(next_logits: NextLogits, ends: Collection[int], limit: int) -> tuple[list[int], float]:
    """Decode greedily over the whole vocabulary.

    Args:
        next_logits: The model.
        ends: The tokens that end an answer.
        limit: The most tokens to decode.

    Returns:
        The tokens, including the one that ended them, and their probability.
    """
    tokens: list[int] = []
    probability = 1.0
    while len(tokens) < limit and not (tokens and tokens[-1] in ends):
        logits = next_logits(tokens)
        tokens.append(int(logits.argmax()))
        probability *= float(logits.softmax(0)[tokens[-1]])
    return tokens, probability
