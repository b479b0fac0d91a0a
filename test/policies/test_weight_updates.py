"""New weights, release and resume, on every local back end."""

import json
import shutil
import threading
import weakref
from contextlib import suppress

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from vla_ros import VlaRosError, load_policy
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.policies.policy import blank_observation
from vla_ros.policies.presets import PRESETS

from support.vectors import Case


@pytest.fixture(params=["compact", "openvla", "oft_film_aloha"])
def subject(request):
    """Return a policy, and a function that gives its present answer to one observation."""
    if request.param == "compact":
        policy = load_policy("compact", "pick")
        observation = blank_observation(policy.contract)
    else:
        case = Case(request.getfixturevalue("vectors"), request.param)
        policy, observation = case.load(image_pipeline="plain"), case.observation()
    return policy, lambda: policy.predict(observation)


def scaled(policy, factor):
    """Return every weight, those of the image encoders multiplied by `factor`."""
    return [
        (name, tensor.clone() * (factor if name.startswith(("cameras", "projector")) else 1))
        for name, tensor in policy._named_weights().items()
    ]


def test_new_weights_come_from_an_fsdp_trainer_and_go_back(subject):
    policy, answer = subject
    before, old = answer(), scaled(policy, 1)
    wrapped = "_fsdp_wrapped_module."
    policy.update_weights(
        (wrapped + n.replace(".", f".{wrapped}", 1), t) for n, t in scaled(policy, -1)
    )
    assert not np.allclose(answer(), before)
    policy.update_weights(iter(old))
    np.testing.assert_array_equal(answer(), before)


def dying(weights):
    yield from weights[:-1]
    raise VlaRosError("the trainer died")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: w[:-1], "lacks 1 of the weights"),
        (lambda w: [*w, ("head.extra", w[0][1])], "no weight 'head.extra'"),
        (lambda w: [*w, w[0]], "given twice"),
        (lambda w: [*w[:-1], (w[-1][0], torch.zeros(3, 1))], "has the shape"),
        (lambda w: [*w[:-1], (w[-1][0], w[-1][1] + float("inf"))], "NaN or infinity"),
        (dying, "died"),
    ],
)
def test_a_bad_update_leaves_the_old_weights_serving(subject, spoil, message):
    policy, answer = subject
    before = answer()
    with pytest.raises(VlaRosError, match=message):
        policy.update_weights(spoil(scaled(policy, -1)))
    np.testing.assert_array_equal(answer(), before)


def test_no_inference_sees_a_mixture(subject):
    policy, answer = subject
    versions, answers = [scaled(policy, 1), scaled(policy, -1)], []
    for weights in versions:
        policy.update_weights(weights)
        answers.append(answer())
    done = threading.Event()

    def swap():
        while not done.wait(0.001):
            versions.reverse()
            policy.update_weights(versions[0])

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        seen = [answer() for _ in range(12)]
    finally:
        done.set()
        thread.join()
    assert all(any(np.allclose(s, whole, atol=1e-6) for whole in answers) for s in seen)


def test_a_released_policy_takes_weights_but_gives_no_actions_until_resumed(subject):
    policy, answer = subject
    before, old = answer(), scaled(policy, 1)
    policy.update_weights(scaled(policy, -1))
    for _ in range(2):
        policy.release()
    with pytest.raises(VlaRosError, match="resume"):
        answer()
    policy.update_weights(old)
    for _ in range(2):
        policy.resume()
    np.testing.assert_array_equal(answer(), before)


@pytest.mark.parametrize("step", ["_move", "_prepare"])
def test_running_out_of_memory_in_resume_leaves_it_released(subject, monkeypatch, step):
    policy, answer = subject
    before, moves, move = answer(), [], policy._move
    policy.release()

    def run_out(*_):
        raise torch.OutOfMemoryError

    def record(device):
        moves.append(device.type)
        (run_out if step == "_move" and device.type == "meta" else move)(torch.device("cpu"))

    with monkeypatch.context() as patch:
        patch.setattr(policy, "device", torch.device("meta"))  # stands for the GPU
        patch.setattr(policy, "_move", record)
        patch.setattr(policy, "_prepare", run_out)
        with pytest.raises(torch.OutOfMemoryError):
            policy.resume()
    assert moves == ["meta", "cpu"]
    with pytest.raises(VlaRosError, match="resume"):
        answer()
    policy.resume()
    np.testing.assert_array_equal(answer(), before)


@pytest.mark.parametrize("whole", [True, False])
def test_the_staged_copies_are_gone_before_the_cache_is_emptied(subject, monkeypatch, whole):
    policy, _ = subject
    copies, alive, stage = [], [], policy._staged

    def staged(*arguments):
        copy = stage(*arguments)
        copies.append(weakref.ref(copy))
        return copy

    monkeypatch.setattr(policy, "_staged", staged)
    monkeypatch.setattr(
        torch.cuda, "empty_cache", lambda: alive.append(sum(c() is not None for c in copies))
    )
    with suppress(VlaRosError):
        policy.update_weights(scaled(policy, 1)[0 if whole else 1 :])
    assert copies
    assert alive == [0]


def test_an_update_waits_for_the_gpu_before_inference_goes_on(subject, monkeypatch):
    policy, _ = subject
    locked = []
    monkeypatch.setattr(policy, "device", torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))  # so it stages on the host
    monkeypatch.setattr(
        torch.cuda, "synchronize", lambda _: locked.append(policy._lock._is_owned())
    )
    policy.update_weights(scaled(policy, 1))
    assert locked == [True]


def test_close_drops_the_weights_for_good(subject):
    policy, answer = subject
    weights = scaled(policy, 1)
    policy.close()
    policy.release()
    assert all(tensor.is_meta for tensor in policy._named_weights().values())
    for call in (answer, policy.resume, lambda: policy.update_weights(weights)):
        with pytest.raises(VlaRosError, match="closed"):
            call()


def test_a_whole_published_state_dict_is_taken_with_its_unused_tensors(vectors):
    case = Case(vectors, "openvla")
    policy = case.load()
    policy.update_weights(scaled(policy, -1))
    policy.update_weights(case.weights().items())
    np.testing.assert_allclose(
        policy.predict(case.observation())[0], case.expected("_plain")["actions"]
    )


def test_an_openvla_checkpoint_brings_its_statistics_and_another_model_is_refused(
    vectors, tmp_path
):
    case = Case(vectors, "oft_l1")
    folder, policy = case.copy(tmp_path / "copy"), case.load()
    statistics = json.loads((folder / "dataset_statistics.json").read_text())
    statistics["libero_10_no_noops"]["action"]["q99"][0] += 1
    (folder / "dataset_statistics.json").write_text(json.dumps(statistics))
    before = policy.predict(case.observation())
    policy.update_from(folder)
    after = policy.predict(case.observation())
    np.testing.assert_array_equal(after, case.load(folder).predict(case.observation()))
    assert (after[:, 0] != before[:, 0]).all()
    with pytest.raises(VlaRosError, match="another model"):
        policy.update_from(vectors / "oft_film_aloha" / "checkpoint")


def test_a_contract_that_came_from_the_folder_may_not_change(vectors, tmp_path):
    case, contract = Case(vectors, "oft_l1"), PRESETS["libero"].contract
    first, other = case.copy(tmp_path / "first"), case.copy(tmp_path / "other")
    contract.save(first)
    contract.model_copy(update={"frame_period_ns": 10**8}).save(other)
    policy = load_policy("openvla-oft", first)
    policy.update_from(first)
    policy.update_from(case.checkpoint)  # which has no contract
    with pytest.raises(VlaRosError, match="frame_period_ns 100000000, and the running one 5"):
        policy.update_from(other)
    load_policy("openvla-oft", first, preset="libero").update_from(other)


def test_a_compact_checkpoint_brings_its_statistics_but_may_not_change_the_sampling(tmp_path):
    policy = load_policy("compact", "pick")
    folder = shutil.copytree(find_checkpoint("pick"), tmp_path / "copy")
    save_file(dict(scaled(policy, -1)), folder / "model.safetensors")
    contract = json.loads((folder / "contract.json").read_text())
    contract["statistics"]["action"]["mean"][0] += 1
    (folder / "contract.json").write_text(json.dumps(contract))
    policy.update_from(folder)
    observation = blank_observation(policy.contract)
    expected = load_policy("compact", folder).predict(observation)
    np.testing.assert_array_equal(policy.predict(observation), expected)
    (folder / "contract.json").write_text(json.dumps(contract | {"history_skip": 5}))
    with pytest.raises(VlaRosError, match="history_skip 5, and the running one 3"):
        policy.update_from(folder)
