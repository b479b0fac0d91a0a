"""SmolVLA's fast path gives LeRobot's actions, and does nothing that a CUDA graph cannot replay."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.policies.lerobot import smolvla_step
from vla_ros.timeline.observation import Underway

from support.lerobot_files import DEGREES
from support.lerobot_models import save_adapter, save_policy
from support.lerobot_scenes import TASK, TO_RADIANS, load, predict, scene

pytest_plugins = ["support.lerobot_scenes"]

REST = np.linspace(DEGREES - 9, DEGREES + 9, 15) * TO_RADIANS
CASES = [
    (TASK, None),
    ("go", Underway(REST, 0)),
    ("wave " * 60, Underway(REST, 7)),
    ("", Underway(REST[:2], 5)),
]


def in_32_bits(policy):
    """Rounding then hides nothing. The fast path is built again on resuming."""
    policy.release()
    policy._model.network.policy.float()
    policy.resume()
    return policy


def largest_difference(fast, plain):
    """In degrees, of actions whose deviation is 13."""
    differences = []
    for seed, (instruction, underway) in enumerate(CASES):
        observation = replace(scene(plain, seed)[0], instruction=instruction, underway=underway)
        ours, theirs = (predict(policy, observation, seed) for policy in (fast, plain))
        differences.append(np.abs((ours - theirs) / TO_RADIANS).max())
    print(f"largest difference: {max(differences):.2g} degrees")
    return max(differences)


@pytest.mark.parametrize(
    "settings",
    [
        {"load_vlm_weights": True},
        {"attention_mode": "self_attn", "pad_language_to": "max_length", "num_steps": 3},
        {"self_attn_every_n_layers": -1, "num_expert_layers": 1, "prefix_length": 70},
        {
            "empty_cameras": 1,
            "add_image_special_tokens": True,
            "resize_imgs_with_padding": (128, 128),
        },
    ],
)
def test_it_gives_lerobots_actions(tmp_path, vlm, settings, monkeypatch):
    save_policy(tmp_path, "smolvla", vlm_model_name=vlm, **settings)
    fast, plain = load(tmp_path, fast_path="always"), load(tmp_path)
    assert plain.fast_path is None
    assert largest_difference(fast, plain) < 0.1
    fast, plain = in_32_bits(fast), in_32_bits(plain)
    monkeypatch.setattr(fast._model.network.policy, "predict_action_chunk", None)  # no fallback
    assert largest_difference(fast, plain) < 2e-4


def test_it_runs_an_adapter_without_chunking_and_sees_pushed_weights(tmp_path, smolvla):
    pytest.importorskip("peft")
    folder = save_adapter(tmp_path / "adapter", smolvla)
    both = [in_32_bits(load(folder, fast_path=path, rtc="false")) for path in ("always", "never")]
    for policy in both:
        torch.manual_seed(0)
        weights = policy._named_weights().items()
        policy.update_weights((k, v + 0.02 * torch.randn_like(v)) for k, v in weights)
    assert largest_difference(*both) < 2e-4


def test_a_fast_path_that_disagrees_is_not_used(smolvla, monkeypatch):
    monkeypatch.setattr(smolvla_step, "_guidance", lambda time, most: 0.0)
    with pytest.raises(CheckpointError, match="away from the plain path's"):
        load(smolvla, fast_path="always")


def test_other_families_have_none(act):
    with pytest.raises(ConfigError, match="only SmolVLA"):
        load(act, fast_path="always")


class Recording(TorchDispatchMode):
    """Notes each operation with its arguments, as a capture notes each kernel."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self, output):
        """Run the noted operations again, with no Python of the model's in between."""
        fresh = {}

        def now(value):
            if isinstance(value, list | tuple):
                return [now(each) for each in value]
            return fresh.get(id(value), value) if torch.is_tensor(value) else value

        for operation, args, kwargs, result in self.calls:
            again = operation(*now(args), **{key: now(value) for key, value in kwargs.items()})
            fresh |= dict(zip(map(id, tree_leaves(result)), tree_leaves(again), strict=True))
        return now(output)

    def uncapturable(self):
        """Return the operations that wait for a value, or make a tensor from the host's data."""
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        waits.add(torch.Tag.nondeterministic_seeded)
        return {
            str(operation)
            for operation, *_ in self.calls
            if ("lift_fresh" in str(operation) or waits & set(operation.tags))
            and "scaled_dot_product" not in str(operation)  # random only with dropout
        }


def step_inputs(policy, seed):
    """Return what the captured function is given for one of the cases."""
    instruction, underway = CASES[seed]
    fast, given = policy.fast_path, []
    make = fast.step_input
    fast.step_input = lambda *args, **kwargs: given.append(make(*args, **kwargs)) or given[-1]
    predict(policy, replace(scene(policy, seed)[0], instruction=instruction, underway=underway))
    del fast.step_input
    return given[0]


@torch.no_grad()
def test_a_recording_of_one_step_replays_for_other_inputs(smolvla):
    policy = load(smolvla, fast_path="always")
    step, buffers = policy.fast_path.step, [each.clone() for each in step_inputs(policy, 0)]
    with Recording() as recording:
        output = step(*buffers)
    assert not recording.uncapturable()
    for seed in (1, 2, 3):
        given = step_inputs(policy, seed)
        for buffer, tensor in zip(buffers, given, strict=True):
            buffer.copy_(tensor)
        assert torch.equal(recording.replay(output), step(*given))
        assert not torch.equal(step(*given), output)

    plain = load(smolvla)
    with Recording() as theirs:
        predict(plain, scene(plain)[0])
    print(f"operations: {len(recording.calls)}, and LeRobot's {len(theirs.calls)}")
    assert {"aten.lift_fresh.default", "aten.index.Tensor"} <= theirs.uncapturable()


@torch.no_grad()
def test_no_tensor_of_a_step_is_on_the_host(smolvla):
    """The meta device stands in for a GPU. It has no values, so none can be read back either."""
    policy = load(smolvla, fast_path="always")
    given = smolvla_step.StepInput(*(tensor.to("meta") for tensor in step_inputs(policy, 1)))
    step = policy.fast_path.step
    policy._model.network.policy.to("meta")
    for name, constant in vars(step).items():
        if torch.is_tensor(constant):
            setattr(step, name, constant.to("meta"))
    with Recording() as recording:
        assert step(*given).shape == (20, 32)
    tensors = [
        leaf
        for leaf in tree_leaves([call[1:] for call in recording.calls])
        if torch.is_tensor(leaf)
    ]
    assert {tensor.device.type for tensor in tensors} == {"meta"}
