"""Families that the back end knows nothing about give the actions of LeRobot's control loop."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.act.processor_act import make_act_pre_post_processors
from safetensors.torch import load_file, save_file

from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.timeline.observation import Underway

from support.lerobot_files import DEGREES, edit_json, figures, statistics
from support.lerobot_models import SMALL, Reference, save_policy, save_small_groot
from support.lerobot_scenes import TASK, TO_RADIANS, assert_same, load, predict, scene

pytest_plugins = ["support.lerobot_scenes"]

WRIST = "observation.images.wrist"
SQUARE = {"observation.images.scene": ("VISUAL", (3, 64, 64)), WRIST: None}
FORCE = {"observation.force": ("STATE", (30,))}
WITH_FORCE = statistics() | {"observation.force": figures(np.zeros(30), 1)}


@PreTrainedConfig.register_subclass("outsider")
@dataclass
class OutsiderConfig(ACTConfig):
    """A family from outside LeRobot, as a plugin registers one."""

    reads: str = "observation.force"
    frames: tuple[int, ...] = (0,)

    @property
    def observation_delta_indices(self):
        return list(self.frames)


class OutsiderPolicy(ACTPolicy):
    config_class, name = OutsiderConfig, "outsider"

    def predict_action_chunk(self, batch):
        return super().predict_action_chunk(batch) + batch[self.config.reads].mean()


make_outsider_pre_post_processors = make_act_pre_post_processors


def outsider(folder, **settings):
    return save_policy(
        folder, "outsider", stats=WITH_FORCE, inputs=FORCE, **SMALL["act"], **settings
    )


@pytest.fixture
def groot_base(tmp_path, monkeypatch, vlm):
    pytest.importorskip("tree", reason="GR00T needs lerobot's extra 'groot'")
    monkeypatch.chdir(tmp_path)
    return save_small_groot(vlm)


def assert_runs_as_in_lerobot(folder, history, steps, **options):
    policy = load(folder, **options)
    assert (policy.contract.history, policy.contract.action.chunk_length) == (history, steps)
    policy.warm_up()
    observation, frames = scene(policy)
    assert_same(predict(policy, observation), Reference(folder).select(frames, TASK, steps, seed=1))
    return policy, observation


def test_groot_runs_continues_chunks_and_swaps(tmp_path, groot_base):
    folder = save_policy(tmp_path / "a", "groot", base_model_path=groot_base)
    policy, observation = assert_runs_as_in_lerobot(folder, 1, 12)  # of a chunk_size of 16
    np.testing.assert_allclose(policy.contract.statistics["state"].mean, DEGREES * TO_RADIANS)
    rest = predict(policy, scene(policy, 1)[0], seed=5)[2:]
    guided = predict(policy, replace(observation, underway=Underway(rest, 3)))
    assert_same(guided[:3], rest[:3] / TO_RADIANS)
    assert np.abs(guided[3:10] - rest[3:]).max() > 1e-3

    new = save_policy(
        tmp_path / "b", "groot", base_model_path=groot_base, stats=statistics(DEGREES + 5)
    )
    weights = load_file(new / "model.safetensors")
    save_file({name: value * 1.5 for name, value in weights.items()}, new / "model.safetensors")
    policy.update_from(new)
    np.testing.assert_array_equal(predict(policy, observation), predict(load(new), observation))


def test_groot_feels_force_and_gets_every_camera_of_its_dataset(tmp_path, groot_base):
    folder = save_policy(
        tmp_path / "a",
        "groot",
        base_model_path=groot_base,
        stats=statistics(force=6),
        inputs={WRIST: None},
    )
    policy = load(folder, append_force="mean", force_window_s=0.2)
    observation, frames = scene(policy)
    force = np.linspace(-9, 9, 6, dtype=np.float32)
    frames[0]["observation.state"] = np.concatenate([frames[0]["observation.state"], force])
    ours = predict(policy, replace(observation, force=force[None, None]))
    assert_same(ours, Reference(folder).select(frames, TASK, 12, seed=1))
    assert np.abs(ours - predict(policy, replace(observation, force=-force[None, None]))).max() > 0


def test_groot_without_statistics_or_in_nvidias_layout_is_refused(tmp_path, groot_base):
    with pytest.raises(CheckpointError, match=r"NVIDIA's own layout.*base_model_path"):
        load(groot_base)
    stats = {key: own for key, own in statistics().items() if key != "action"}
    with pytest.raises(CheckpointError, match=r"action by MIN_MAX.*raw values"):
        load(save_policy(tmp_path / "a", "groot", base_model_path=groot_base, stats=stats))


@pytest.mark.filterwarnings("ignore:To evaluate in the environment")
def test_vqbet_gets_its_history_through_its_own_queues(tmp_path):
    save_policy(tmp_path, "vqbet", inputs={WRIST: None})
    policy, observation = assert_runs_as_in_lerobot(tmp_path, 3, 5)
    still = replace(observation, state=observation.state[[2, 2, 2]])
    assert np.abs(predict(policy, observation) - predict(policy, still)).max() > 1e-4
    with pytest.raises(ConfigError, match="cannot continue a chunk"):
        load(tmp_path, rtc="true")


def test_multi_task_dit_runs(tmp_path, vlm):
    from transformers import AutoTokenizer, CLIPConfig, CLIPModel

    tokenizer = AutoTokenizer.from_pretrained(vlm)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    sizes["num_hidden_layers"] = 1
    config = CLIPConfig(
        text_config=sizes | {"vocab_size": len(tokenizer)},
        vision_config=sizes | {"image_size": 32, "patch_size": 16},
    )
    for part in (CLIPModel(config), tokenizer):
        part.save_pretrained(clip := str(tmp_path / "clip"))
    small = {"hidden_dim": 32, "num_layers": 1, "num_heads": 2, "num_inference_steps": 2}
    names = {"vision_encoder_name": clip, "text_encoder_name": clip}
    save_policy(tmp_path / "a", "multi_task_dit", image_crop_shape=(32, 32), **small, **names)
    assert_runs_as_in_lerobot(tmp_path / "a", 2, 24)


def test_tdmpc_runs_unless_its_planner_remembers(tmp_path):
    only = {"observation.image": ("VISUAL", (3, 64, 64))}  # LeRobot's runs under no other name
    save_policy(tmp_path, "tdmpc", inputs=dict.fromkeys(SQUARE) | only)
    weights = load_file(path := tmp_path / "model.safetensors")  # its value heads start at zero
    save_file({name: w + 0.1 * torch.randn_like(w) for name, w in weights.items()}, path)
    with pytest.raises(CheckpointError, match="keeps a memory between calls"):
        load(tmp_path)
    edit_json(tmp_path / "config.json", use_mpc=False)
    policy = load(tmp_path, cameras="image:scene")
    observation, (frame,) = scene(policy)
    frame["observation.image"] = frame["observation.images.scene"]
    expected = Reference(tmp_path).select([frame], TASK, 2, seed=1)  # it repeats each action
    assert_same(predict(policy, observation), expected)


def test_a_policy_of_single_actions_runs(tmp_path):
    save_policy(tmp_path, "gaussian_actor", inputs=SQUARE)
    policy, _ = assert_runs_as_in_lerobot(tmp_path, 1, 1)
    assert policy.contract.mode == "synchronous"


def test_a_plugin_that_reads_force_as_an_input_of_its_own_is_fed(tmp_path):
    policy = load(outsider(tmp_path), force_window_s=0.2)
    observation, frames = scene(policy)
    force = np.random.default_rng(3).normal(2, 5, (1, 5, 6)).astype(np.float32)
    frames[0]["observation.force"] = force.ravel()
    ours = predict(policy, replace(observation, force=force))
    assert_same(ours, Reference(tmp_path).select(frames, TASK, 12, seed=1))
    with pytest.raises(
        CheckpointError, match=r"cannot run on what a robot gives.*observation\.force"
    ):
        load(tmp_path, ignore="observation.force")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reads": "observation.state"}, "never reads it.*ignore=observation.force"),
        ({"reads": "observation.depth"}, "cannot run on what a robot gives.*observation.depth"),
        ({"frames": (-8, -4, 0, 4)}, r"at the frames \[-8, -4, 0\]"),
    ],
)
def test_what_cannot_be_fed_is_named(tmp_path, settings, message):
    with pytest.raises(CheckpointError, match=message):
        load(outsider(tmp_path, **settings), force_window_s=0.2)


def test_a_type_that_is_not_installed_is_named(copied):
    edit_json(copied / "config.json", type="from_the_future")
    with pytest.raises(CheckpointError, match=r"'from_the_future'.*not registered"):
        load(copied)
