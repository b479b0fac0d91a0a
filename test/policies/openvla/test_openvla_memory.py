"""8-bit weights, and the GPUs that are refused. No GPU is here, so its answers are given."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vla_ros import VlaRosError, load_policy
from vla_ros.policies.openvla import files, gpu, loading
from vla_ros.policies.openvla.layers import linear
from vla_ros.policies.openvla.layout import LLAMA, Layout
from vla_ros.policies.openvla.weights import Storage, Weights, under

from support.vectors import CPU, Case

CUDA = torch.device("cuda")
OFT = replace(Layout(), head_dimensions=7, proprio_width=8).shapes()
DOWN = f"{LLAMA}layers.0.mlp.down_proj.weight"


@pytest.fixture
def card(monkeypatch):
    def insert(free_gb, capability=(8, 6), integrated=False):
        answers = {
            "get_device_name": "RTX",
            "get_device_capability": capability,
            "get_device_properties": SimpleNamespace(is_integrated=integrated),
            "mem_get_info": (free_gb * 1e9, 32e9),
            "memory_reserved": 0,
            "memory_allocated": 0,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda _, answer=answer: answer)
        monkeypatch.setattr(loading, "choose_device", lambda _: CUDA)

    return insert


@given(seed=st.integers(0, 99), size=st.sampled_from([1e-30, 1e-3, 1.0, 100.0]))
def test_each_8_bit_weight_is_within_half_a_step_of_its_row(seed, size):
    matrix = size * torch.randn(5, 9, generator=torch.Generator().manual_seed(seed))
    matrix[0], matrix[1] = 0, 1e-4 * matrix[1]
    weights = Weights({DOWN: (5, 9)}, [(DOWN, matrix)], Storage(CPU, None, int8=True))
    assert weights.stacks[DOWN].dtype == torch.int8
    found = linear(torch.eye(9), under(weights.stacks, f"{LLAMA}layers.0."), "mlp.down_proj").T
    step = (matrix.abs().amax(dim=1, keepdim=True) / 127).clamp(min=2e-38)
    assert ((found - matrix).abs() <= 0.501 * step).all()


@pytest.mark.parametrize("dtype", ["auto", "float16"])
def test_8_bit_actions_stay_near_upstreams(vectors, dtype):
    case = Case(vectors, "oft_l1")
    policy, expected = case.load(quantize="int8", dtype=dtype), case.expected()["actions"]
    error = np.linalg.norm(policy.predict(case.observation()) - expected)
    assert 0.001 < error / np.linalg.norm(expected) < 0.03


@pytest.mark.parametrize("dtype", ["auto", "bfloat16"])
def test_8_bit_weights_swap_to_those_of_a_fresh_load_and_survive_a_release(
    vectors, tmp_path, graphs, dtype
):
    case = Case(vectors, "verl_discrete")
    other = case.copy(tmp_path / "other", lambda w: DOWN in w and w[DOWN].mul_(-1.7))
    options = {"quantize": "int8", "dtype": dtype}
    policy, fresh = case.load(**options, fast_path="always"), case.load(other, **options)
    policy.warm_up()
    policy.update_from(other)
    policy.release()
    policy.resume()
    assert len(graphs) == 3
    for name, tensor in fresh._weights.stacks.items():
        assert policy._weights.stacks[name].equal(tensor), name


def test_a_swap_that_runs_out_of_memory_for_8_bits_changes_nothing(vectors, monkeypatch):
    case = Case(vectors, "oft_l1")
    policy = case.load(quantize="int8")
    before, weights = policy.predict(case.observation()), case.weights()

    def run_out(_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "round_", run_out)
        with pytest.raises(torch.OutOfMemoryError):
            policy.update_weights(
                [(name, -weights[name]) for name in ("projector.fc3.weight", DOWN)], partial=True
            )
    np.testing.assert_array_equal(policy.predict(case.observation()), before)


def test_the_7b_model_fits_a_12_gb_card_in_8_bits(card):
    card(free_gb=11)
    gpu.check_room(OFT, Storage(CUDA, torch.bfloat16, int8=True))


@pytest.mark.parametrize(
    ("free_gb", "capability", "dtype", "cure"),
    [
        (
            11,
            (8, 6),
            torch.bfloat16,
            r"needs 16\.5 GB.* 11\.0 GB free\. Set the option quantize to",
        ),
        (23, (8, 6), torch.float32, "Set the option dtype to bfloat16, which needs 16.5 GB"),
        (11, (7, 5), torch.float32, "dtype to float16 and the option quantize to int8"),
        (7, (8, 6), torch.bfloat16, "End what else is using it"),
    ],
)
def test_too_little_memory_is_named_with_the_cure_that_is_enough(
    card, free_gb, capability, dtype, cure
):
    card(free_gb, capability)
    with pytest.raises(VlaRosError, match=cure):
        gpu.check_room(OFT, Storage(CUDA, dtype))


def test_a_jetsons_file_cache_counts_as_free(card):
    card(free_gb=2, integrated=True)
    assert gpu.free_bytes(CUDA) == 32e9


def test_a_full_card_is_refused_before_a_tensor_is_read(card, tiny_openvla, monkeypatch):
    card(free_gb=0)
    monkeypatch.setattr(files, "_read_tensor", lambda *_: pytest.fail("a tensor was read"))
    with pytest.raises(VlaRosError, match=r"0\.0 GB free"):
        load_policy("openvla", tiny_openvla)


def test_a_card_without_bf16_is_refused_before_the_download(card, monkeypatch):
    card(free_gb=32, capability=(7, 0))
    monkeypatch.setattr(loading, "find_folder", lambda _: pytest.fail("it was downloaded"))
    with pytest.raises(VlaRosError, match=r"RTX cannot compute in bfloat16\. Set .* to float16"):
        load_policy("openvla", "openvla/openvla-7b")
