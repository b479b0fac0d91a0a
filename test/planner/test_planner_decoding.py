"""Decoding, parsing and scoring, on logits that need no model."""

from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.config.planner import SENNA_VOCABULARY
from vla_ros.planner.decoding import constrained, free
from vla_ros.planner.scores import score
from vla_ros.planner.vocabulary import Vocabulary

END = 4
ANSWERS = st.sets(st.lists(st.integers(0, 3), min_size=1, max_size=5).map(tuple), min_size=2)


class RandomModel:
    def __init__(self, seed):
        self.seed, self.asked = seed, []

    def __call__(self, said):
        self.asked.append(tuple(said))
        generator = torch.Generator().manual_seed(hash((self.seed, *said)) % 2**32)
        return 3 * torch.randn(END + 1, generator=generator)


@given(ANSWERS, st.integers(0, 1000))
def test_constrained_decoding_is_masked_greedy_decoding_without_the_forced_passes(answers, seed):
    spellings = {(*tokens, END): str(tokens) for tokens in answers}
    said, probability, choices = (), 1.0, []
    while said not in spellings:
        allowed = sorted({each[len(said)] for each in spellings if each[: len(said)] == said})
        shares = RandomModel(seed)(said)[allowed].softmax(0)
        choices += [said] * (len(allowed) > 1)
        said, probability = (*said, allowed[shares.argmax()]), probability * float(shares.max())
    model = RandomModel(seed)
    assert constrained(model, spellings) == (spellings[said], pytest.approx(probability, rel=1e-5))
    assert model.asked == choices


@given(ANSWERS, st.integers(0, 1000), st.integers(2, 4))
def test_any_spellings_give_an_answer_and_only_ever_extend_the_cache(answers, seed, meanings):
    spellings = {tokens: str(index % meanings) for index, tokens in enumerate(sorted(answers))}
    model = RandomModel(seed)
    answer, probability = constrained(model, spellings)
    assert answer in spellings.values()
    assert 0 < probability <= 1
    assert all(len(b) > len(a) and b[: len(a)] == a for a, b in pairwise(model.asked))


def saying(*probabilities):
    return lambda said: torch.tensor(probabilities).log()


def test_two_spellings_of_one_answer_vote_together():
    spellings = {(0,): "yes", (1,): "yes", (2,): "no"}
    assert constrained(saying(0.15, 0.15, 0.2, 0.5), spellings) == ("yes", pytest.approx(0.6))


def test_an_answer_may_be_the_start_of_another():
    spellings = {(0,): "slow", (0, 1): "slow down"}
    assert constrained(saying(0.1, 0.3, 0.3, 0.3), spellings) == ("slow", pytest.approx(0.7))
    assert constrained(saying(0.1, 0.8, 0.1), spellings) == ("slow down", pytest.approx(0.8))


def test_free_decoding_ends_at_an_end_token_or_the_limit():
    assert free(saying(0.2, 0.8), [1], 3) == ([1], pytest.approx(0.8))
    assert free(saying(0.5, 0.3, 0.2), [1], 3) == ([0, 0, 0], pytest.approx(0.125))


@pytest.mark.parametrize("text", ["STOP, LEFT_TURN", " stop,left_turn.\n", "Stop ,  Left_Turn"])
def test_case_spaces_and_a_full_stop_do_not_count(text):
    assert Vocabulary(SENNA_VOCABULARY).parse(text) == {"speed": "STOP", "path": "LEFT_TURN"}


@pytest.mark.parametrize(
    "text",
    ["", "STOP", "LEFT_TURN, STOP", "do not STOP, STRAIGHT", "KEEP, STRAIGHT, STOP", "KEEP, LEFT"],
)
def test_nothing_else_is_an_answer(text):
    assert Vocabulary(SENNA_VOCABULARY).parse(text) == {}


def test_scores_match_a_count_by_hand():
    words = {"a": ("x", "y", "z"), "b": ("p", "q")}
    parse = Vocabulary(words).parse
    truths = map(parse, ["x, p", "x, p", "x, q", "y, p", "y, q"])
    given = map(parse, ["x, p", "y, p", "x, p", "y, p", "?"])
    figures = score(words, list(truths), list(given))
    assert (figures["accuracy"], figures["majority_accuracy"], figures["invalid"]) == (0.4, 0.4, 1)
    part = figures["parts"]["a"]
    assert (part["accuracy"], part["majority_accuracy"]) == (0.6, 0.6)
    assert part["f1"] == {"x": 0.8, "y": 0.5, "z": None}
    assert part["confusion"]["y"] == {"x": 0, "y": 1, "z": 0, "(invalid)": 1}
