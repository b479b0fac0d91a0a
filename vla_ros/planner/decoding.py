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
    """Return one of the answers, and its probability given that one of them is said.

    The model is asked only where answers part, and reads the tokens in between at once.
    """
    probability = 1.0
    while len(set(spellings.values())) > 1:
        columns = map(set, zip(*spellings, strict=False))
        said = tuple(column.pop() for column in takewhile(lambda each: len(each) == 1, columns))
        branches: dict[int | None, dict[Tokens, str]] = defaultdict(dict)
        for tokens, answer in spellings.items():
            branches[tokens[len(said)] if tokens != said else None][tokens] = answer
        shares = _shares(next_logits(said), branches)
        # "Yes" and "yes" are one choice, and must not lose to "no" by splitting its vote.
        choices: dict[frozenset[str], list[int | None]] = defaultdict(list)
        for token, branch in branches.items():
            choices[frozenset(branch.values())].append(token)
        chosen = max(choices.values(), key=lambda tokens: sum(map(shares.__getitem__, tokens)))
        probability *= sum(shares[token] for token in chosen)
        spellings = branches[max(chosen, key=shares.__getitem__)]
    return next(iter(spellings.values())), min(probability, 1.0)


def _shares(logits: Tensor, branches: Collection[int | None]) -> dict[int | None, float]:
    """None is an answer that ends here. It gets every token that continues no other."""
    tokens = [token for token in branches if token is not None]
    scores = logits[tokens]
    if None in branches:
        others = logits.index_fill(0, torch.tensor(tokens), -torch.inf)
        scores = torch.cat([scores, others.logsumexp(0, keepdim=True)])
    return dict(zip([*tokens, None], scores.double().softmax(0).tolist(), strict=False))


def free(next_logits: NextLogits, ends: Collection[int], limit: int) -> tuple[list[int], float]:
    """Return the likeliest token each time, up to and with an end, and their probability."""
    tokens: list[int] = []
    probability = 1.0
    while len(tokens) < limit and not (tokens and tokens[-1] in ends):
        logits = next_logits(tokens)
        tokens.append(int(logits.argmax()))
        probability *= float(logits.softmax(0)[tokens[-1]])
    return tokens, probability
