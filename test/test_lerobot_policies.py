"""Real LeRobot policies give the same actions through us as through LeRobot's own calls.

Run these with the pytest of an environment that has LeRobot; -rP shows the largest differences.
"""

import json
import shutil
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

import torch
from lerobot.configs import RTCAttentionSchedule
from lerobot.policies.rtc import RTCConfig, reanchor_relative_rtc_prefix
from lerobot.processor import (
    AbsoluteActionsProcessorStep,
    NormalizerProcessorStep,
    RelativeActionsProcessorStep,
)
from PIL import Image
from safetensors.torch import load_file, save_file

from vla_ros import Observation, cli, load_policy
from vla_ros.config import load_config
from vla_ros.errors import CheckpointError, ConfigError, InputError, VlaRosError
from vla_ros.motion.chunker import Chunker
from vla_ros.policies.remote.server import Server
from vla_ros.timeline.observation import Underway

from support import lerobot_files as so101
from support.lerobot_files import CAMERAS, DEGREES, RADIANS, STOCK, edit_json, statistics
from support.lerobot_models import Reference, save_policy, save_small_vlm, shrink_pi

TASK = "pick up the red block"
TO_RADIANS = np.array([np.pi / 180] * 5 + [1])


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    try:
        return save_small_vlm(tmp_path_factory.mktemp("vlm"))
    except OSError as error:
        pytest.skip(f"SmolVLM's tokenizer cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    return save_policy(tmp_path_factory.mktemp("act"), "act")


@pytest.fixture(scope="module")
def diffusion(tmp_path_factory):
    return save_policy(tmp_path_factory.mktemp("diffusion"), "diffusion")


@pytest.fixture(scope="module")
def smolvla(tmp_path_factory, vlm):
    return save_policy(tmp_path_factory.mktemp("smolvla"), "smolvla", vlm_model_name=vlm)


@pytest.fixture
def copied(act, tmp_path):
    return shutil.copytree(act, tmp_path / "copy")


def load(folder, **options):
    return load_policy("lerobot", folder, device="cpu", options=STOCK | options)


def scene(policy, seed=0):
    """Return an observation in radians, and its frames as LeRobot's robot would give them."""
    random, slots = np.random.default_rng(seed), policy.contract.history
    shape = (slots, so101.HEIGHT, so101.WIDTH, 3)
    images = {name: random.integers(0, 256, shape, np.uint8) for name in CAMERAS}
    state = random.normal(DEGREES, 10, (slots, 6)).astype(np.float32)
    frames = [
        {"observation.state": state[i], **{f"observation.images.{n}": images[n][i] for n in images}}
        for i in range(slots)
    ]
    return Observation(0, TASK, images, state * TO_RADIANS, np.ones(slots, bool)), frames


def predict(policy, observation, seed=1):
    torch.manual_seed(seed)
    return policy.predict(observation)


def assert_same(ours, theirs):
    """`theirs` is in degrees."""
    print(f"largest difference: {np.abs(ours / TO_RADIANS - theirs).max():.2g} degrees")
    np.testing.assert_allclose(ours / TO_RADIANS, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("kind", "steps"), [("act", 12), ("diffusion", 8), ("smolvla", 20)])
def test_actions_are_those_of_lerobots_control_loop(request, kind, steps):
    folder = request.getfixturevalue(kind)
    policy, reference = load(folder), Reference(folder)
    policy.contract = load_config("so101").bind(policy.contract)
    policy.warm_up()
    chunks = []
    for seed in (0, 1, 2, 0):
        observation, frames = scene(policy, seed)
        chunks.append(predict(policy, observation))
        assert_same(chunks[-1], reference.select(frames, TASK, steps, seed=1))
    assert np.abs(chunks[0] - chunks[1]).max() > 1e-3
    np.testing.assert_array_equal(chunks[0], chunks[-1])  # the calls between left nothing behind


def test_diffusion_reads_its_older_slot(diffusion):
    policy = load(diffusion)
    observation, _ = scene(policy)
    still = replace(observation, state=observation.state[[1, 1]])
    assert np.abs(predict(policy, observation) - predict(policy, still)).max() > 1e-4


def guided(folder, frame, left, delay, horizon):
    """LeRobot's own real-time chunking. `left` makes the leftovers in the model's space."""
    reference = Reference(folder)
    schedule = RTCAttentionSchedule.EXP
    reference.policy.config.rtc_config = RTCConfig(prefix_attention_schedule=schedule)
    reference.policy.init_rtc_processor()
    leftovers, batch = left(reference), reference.batch(frame, TASK)
    torch.manual_seed(2)
    chunk = reference.policy.predict_action_chunk(
        batch, prev_chunk_left_over=leftovers, inference_delay=delay, execution_horizon=horizon
    )
    return reference.after(chunk)[0].numpy()


@pytest.mark.parametrize(("done", "delay", "horizon"), [(4, 3, 13), (12, 2, 8), (2, 12, 18)])
def test_real_time_chunking_is_lerobots(smolvla, done, delay, horizon):
    policy = load(smolvla)
    (first, old), (second, new) = scene(policy, 0), scene(policy, 1)

    def left(reference):
        torch.manual_seed(1)
        return reference.policy.predict_action_chunk(reference.batch(old[0], TASK))[0, done:]

    rest = predict(policy, first)[done:]
    ours = predict(policy, replace(second, underway=Underway(rest, delay)), seed=2)
    assert_same(ours, guided(smolvla, new[0], left, delay, horizon))
    free = predict(policy, second, seed=2)
    seams = [np.abs((chunk - rest[0])[0] / TO_RADIANS).mean() for chunk in (ours, free)]
    print(f"seam: {seams[0]:.2g} degrees, and {seams[1]:.2g} without")
    assert seams[0] < seams[1] / 5


def test_through_our_server_smolvla_continues_the_chunk_that_the_arm_follows(smolvla):
    local, config = load(smolvla), load_config("so101")
    contract = config.bind(local.contract)
    period_ns, server = contract.step_period_ns, Server(local, port=0)
    threading.Thread(target=server.serve_forever).start()

    def two_chunks(policy):
        chunker = Chunker(contract, config)
        for seed in (0, 1):  # each takes three steps, so the first has run for four
            seen = replace(scene(local, seed)[0], stamp_ns=7 * seed * period_ns)
            actions = predict(policy, chunker.prepare(seen, 0, seen.stamp_ns), seed)
            yield chunker.finish(actions, seen, 0, seen.stamp_ns + 3 * period_ns).positions

    try:
        old, new = two_chunks(load_policy("remote", server.address))
    finally:
        server.shutdown()
    np.testing.assert_array_equal([old, new], list(two_chunks(local)))
    _, free = two_chunks(load(smolvla, rtc="false"))
    seams = [np.abs(chunk[:3] - old[4:7]).mean() for chunk in (new, free)]
    assert seams[0] < seams[1] / 20


def test_a_relative_policy_continues_from_the_new_state(tmp_path, vlm):
    def make_relative(before, after):
        place = [type(step) for step in before.steps].index(NormalizerProcessorStep)
        names = list(so101.COLUMNS)
        step = RelativeActionsProcessorStep(True, exclude_joints=["gripper"], action_names=names)
        before.steps = [*before.steps[:place], step, *before.steps[place:]]
        after.steps = [after.steps[0], AbsoluteActionsProcessorStep(True, step), *after.steps[1:]]

    stats = statistics() | {"action": so101.figures([0, 0, 0, 0, 0, 30], 5)}
    save_policy(tmp_path, "smolvla", stats=stats, edit=make_relative, vlm_model_name=vlm)
    policy = load(tmp_path)
    (first, _), (second, new) = scene(policy, 0), scene(policy, 1)
    rest = predict(policy, first)[5:]

    def left(reference):
        steps = {type(step): step for step in reference.before.steps}
        return reanchor_relative_rtc_prefix(
            torch.tensor(rest / TO_RADIANS, dtype=torch.float32),
            torch.tensor(new[0]["observation.state"]),
            steps[RelativeActionsProcessorStep],
            steps[NormalizerProcessorStep],
            "cpu",
        )

    ours = predict(policy, replace(second, underway=Underway(rest, 3)), seed=2)
    assert_same(ours, guided(tmp_path, new[0], left, 3, 13))
    assert np.abs((ours[:3] - rest[:3]) / TO_RADIANS).max() < 2


def test_a_delay_past_the_leftovers_holds_the_last_target(smolvla):
    policy = load(smolvla)
    observation, _ = scene(policy)
    last = (DEGREES + 25) * TO_RADIANS
    chunk = predict(policy, replace(observation, underway=Underway(np.array([last] * 2), 6)))
    assert np.abs((chunk[:6] - last) / TO_RADIANS).max() < 4  # and 25 from the dataset's mean


def test_real_time_chunking_can_be_switched_off_and_act_has_none(smolvla, act):
    for policy in (load(smolvla, rtc="false"), load(act)):
        observation, _ = scene(policy)
        underway = replace(observation, underway=Underway(np.zeros((5, 6)), 2))
        np.testing.assert_array_equal(predict(policy, underway), predict(policy, observation))
    with pytest.raises(ConfigError, match="cannot continue a chunk"):
        load(act, rtc="true")


def test_a_fine_tuned_smolvla_runs_without_its_backbones_download(tmp_path, vlm):
    """As from smolvla_base: renamed cameras, one never seen, an empty one, and bfloat16."""
    backbone = shutil.copytree(vlm, tmp_path / "vlm")
    keys = [f"observation.images.camera{number}" for number in (1, 2, 3)]
    renamed = {"observation.images.wrist": keys[0], "observation.images.scene": keys[1]}
    folder = save_policy(
        tmp_path / "policy",
        "smolvla",
        inputs=dict.fromkeys(renamed) | dict.fromkeys(keys, ("VISUAL", (3, 256, 256))),
        edit=lambda before, _: before.steps[0].rename_map.update(renamed),
        vlm_model_name=str(backbone),
        load_vlm_weights=True,
        empty_cameras=1,
    )
    reference = Reference(folder)
    (backbone / "model.safetensors").unlink()
    policy = load(folder)
    observation, frames = scene(policy)
    assert_same(predict(policy, observation), reference.select(frames, TASK, 20, seed=1))
    with pytest.raises(InputError, match="camera 'wrist', which the observation lacks"):
        policy.predict(replace(observation, images={"scene": observation.images["scene"]}))


def test_imagenet_weights_are_not_downloaded(copied, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    # A name that torchvision would refuse, so that this test cannot start a download either.
    edit_json(copied / "config.json", pretrained_backbone_weights="ResNet18_Weights.ABSENT")
    policy = load(copied)
    assert policy.predict(scene(policy)[0]).shape == (12, 6)


@pytest.mark.parametrize("kind", ["act", "diffusion"])
@pytest.mark.parametrize("where", ["observation.state", "observation.environment_state"])
def test_force_reaches_the_model(tmp_path, kind, where):
    if where == "observation.state":
        save_policy(tmp_path, kind, stats=statistics(force=12))
        policy = load(tmp_path, append_force="mean,last", force_window_s=0.2)
    else:
        save_policy(tmp_path, kind, inputs={where: ("ENV", (30,))})
        so101.write_json(
            tmp_path / "train_config.json", {"rename_map": {"observation.force": where}}
        )
        policy = load(tmp_path, force_window_s=0.2)
    observation, frames = scene(policy)
    shape = (len(frames), len(policy.contract.force.features), 6)
    force = np.random.default_rng(3).normal(0, 5, shape).astype(np.float32)
    for frame, own in zip(frames, force, strict=True):
        frame[where] = np.concatenate([frame.get(where, own[0, :0]), own.ravel()])
    ours = predict(policy, replace(observation, force=force))
    assert_same(ours, Reference(tmp_path).select(frames, TASK, len(ours), seed=1))
    assert np.abs(ours - predict(policy, replace(observation, force=force * 0))).max() > 1e-4


@pytest.mark.parametrize("kind", ["act", "diffusion", "smolvla"])
def test_a_separate_force_input_is_truly_unread(request, tmp_path, kind):
    more = {"vlm_model_name": request.getfixturevalue("vlm")} if kind == "smolvla" else {}
    stats = statistics() | {"observation.force": so101.figures(np.zeros(30), 1)}
    save_policy(tmp_path, kind, stats=stats, inputs={"observation.force": ("STATE", (30,))}, **more)
    with pytest.raises(CheckpointError, match=r"never reads it.*ignore=observation\.force"):
        load(tmp_path)
    policy = load(tmp_path, ignore="observation.force")
    observation, frames = scene(policy)
    frames = [frame | {"observation.force": np.full(30, 50, np.float32)} for frame in frames]
    ours = predict(policy, observation)
    assert_same(ours, Reference(tmp_path).select(frames, TASK, len(ours), seed=1))


BIAS = "model.action_head.bias"
DAMAGE = {
    "lacks 1 of the model's": lambda weights: weights.pop(BIAS),
    "has no place for": lambda weights: weights.update(extra=torch.ones(1)),
    "size mismatch": lambda weights: weights.update({BIAS: torch.ones(7)}),
    "NaN or infinity": lambda weights: weights[BIAS].fill_(torch.nan),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damaged_weights_are_refused(copied, message):
    weights = {k: v.clone() for k, v in load_file(copied / "model.safetensors").items()}
    DAMAGE[message](weights)
    save_file(weights, copied / "model.safetensors")
    with pytest.raises(CheckpointError, match=message):
        load(copied)


@pytest.mark.parametrize("kind", ["pi0", "pi05"])
def test_the_pi_family_and_the_errors_that_its_loader_swallows(tmp_path, monkeypatch, vlm, kind):
    shrink_pi(monkeypatch, kind, vlm, tmp_path)
    folder = save_policy(tmp_path / "policy", kind)
    policy = load(folder)
    observation, frames = scene(policy)
    chunk = predict(policy, observation)
    assert_same(chunk, Reference(folder).select(frames, TASK, 20, seed=1))

    def left(reference):
        torch.manual_seed(1)
        return reference.policy.predict_action_chunk(reference.batch(frames[0], TASK))[0, 4:]

    ours = predict(policy, replace(observation, underway=Underway(chunk[4:], 3)), seed=2)
    assert_same(ours, guided(folder, frames[0], left, 3, 13))

    def fail(*_):
        raise RuntimeError("as after an upgrade of transformers")

    with monkeypatch.context() as patch:
        patch.setattr(type(Reference(folder).policy), "_fix_pytorch_state_dict_keys", fail)
        Reference(folder)  # LeRobot gives an untrained model
        with pytest.raises(CheckpointError, match="LeRobot did not load"):
            load(folder)

    path, name = folder / "model.safetensors", "model.action_out_proj.bias"
    weights = {key: value.clone() for key, value in load_file(path).items() if key != name}
    for message, more in (("lacks 1 of", {}), (r"has the shape \[5\]", {name: torch.ones(5)})):
        save_file(weights | more, path)
        Reference(folder)
        with pytest.raises(CheckpointError, match=message):
            load(folder)


def test_an_instruction_that_is_cut_short_is_reported_once(smolvla, caplog):
    policy = load(smolvla)
    observation, _ = scene(policy)
    for instruction in (TASK, TASK * 20, TASK * 20):
        policy.predict(replace(observation, instruction=instruction))
    assert caplog.text.count("fills the policy's 48 tokens") == 1


def test_a_truncated_file_and_a_foreign_config_are_refused(copied):
    edit_json(copied / "config.json", from_the_future=1)
    with pytest.raises(CheckpointError, match=r"(?s)cannot load.*from_the_future"):
        load(copied)
    with (copied / "model.safetensors").open("r+b") as file:
        file.truncate(1 << 20)
    with pytest.raises(CheckpointError, match="cut short"):
        load(copied)


@pytest.mark.parametrize("kind", ["act", "diffusion"])
def test_swapping_takes_weights_and_statistics_or_nothing(request, tmp_path, kind):
    policy = load(request.getfixturevalue(kind))
    observation, _ = scene(policy)
    new = save_policy(tmp_path, kind, stats=statistics(DEGREES + 5), seed=7)
    expected = load(new)
    policy.update_from(new)
    np.testing.assert_array_equal(predict(policy, observation), predict(expected, observation))
    assert policy.contract == expected.contract
    edit_json(new / "config.json", vision_backbone="resnet34")
    with pytest.raises(CheckpointError, match="vision_backbone resnet34, and the running"):
        policy.update_from(new)
    np.testing.assert_array_equal(predict(policy, observation), predict(expected, observation))


def test_new_weights_release_resume_and_close(act):
    policy = load(act)
    observation, _ = scene(policy)
    before = predict(policy, observation)
    policy.release()
    with pytest.raises(VlaRosError, match="released"):
        policy.predict(observation)
    policy.resume()
    bias = load_file(act / "model.safetensors")[BIAS]
    policy.update_weights([(BIAS, bias + 1)], partial=True)
    assert_same(predict(policy, observation) - before, np.full((12, 6), 13.2))  # one deviation
    policy.close()
    with pytest.raises(VlaRosError, match="closed"):
        policy.predict(observation)


def test_a_checkpoint_trained_on_an_export_needs_no_options(tmp_path):
    stats = statistics(RADIANS, 0.2)
    folder = save_policy(tmp_path / "checkpoints/last/pretrained_model", "act", stats=stats)
    so101.exported_contract().save(folder)
    policy = load_policy("lerobot", tmp_path, device="cpu")
    load_config("so101").bind(policy.contract)
    observation, frames = scene(policy)
    frames[0]["observation.state"] = observation.state[0].astype(np.float32)
    expected = Reference(folder).select(frames, TASK, 12, seed=1)
    np.testing.assert_array_equal(policy.predict(observation), expected)


def test_predict_prints_only_json_for_a_bare_checkpoint(smolvla, tmp_path, monkeypatch, capsys):
    Image.new("RGB", (80, 60), "red").save(picture := tmp_path / "view.png")
    arguments = ["predict", "--policy", "lerobot", "--checkpoint", str(smolvla), "--json"]
    arguments += [*["--image", str(picture)] * 2, "--instruction", TASK, "--state=1,2,3,4,5,6"]
    monkeypatch.setattr(sys, "argv", ["vla-ros", *arguments])
    capsys.readouterr()
    cli.app(standalone_mode=False)
    assert np.shape(json.loads(capsys.readouterr().out)["actions"]) == (20, 6)
