"""Small LeRobot policies with random weights, saved by LeRobot, and its own way to run them."""

from importlib import import_module

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

from support.lerobot_files import CAMERAS, HEIGHT, WIDTH, statistics

VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
SMALL = {
    "act": {
        "chunk_size": 12,
        "n_action_steps": 12,
        "dim_model": 32,
        "n_heads": 2,
        "dim_feedforward": 32,
        "n_encoder_layers": 1,
        "n_vae_encoder_layers": 1,
        "pretrained_backbone_weights": None,
    },
    "diffusion": {
        "horizon": 16,
        "n_action_steps": 8,
        "down_dims": (16, 32),
        "diffusion_step_embed_dim": 16,
        "num_inference_steps": 4,
        "spatial_softmax_num_keypoints": 4,
        "use_separate_rgb_encoder_per_camera": False,
        "pretrained_backbone_weights": None,
    },
    "pi0": {"chunk_size": 20, "n_action_steps": 20, "image_resolution": (28, 28)},
    "pi05": {"chunk_size": 20, "n_action_steps": 20, "image_resolution": (28, 28)},
    "smolvla": {
        "chunk_size": 20,
        "n_action_steps": 20,
        "num_vlm_layers": 2,
        "resize_imgs_with_padding": (64, 64),
    },
}


def save_small_vlm(folder):
    """SmolVLM's real tokenizer and architecture, at a fraction of the size."""
    from transformers import AutoConfig, AutoProcessor, SmolVLMForConditionalGeneration

    config = AutoConfig.from_pretrained(VLM)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config.text_config.update(
        {**sizes, "num_hidden_layers": 2, "num_key_value_heads": 1, "head_dim": 16}
    )
    config.vision_config.update({**sizes, "num_hidden_layers": 1, "image_size": 64})
    SmolVLMForConditionalGeneration(config).save_pretrained(folder)
    AutoProcessor.from_pretrained(VLM).save_pretrained(folder)
    return str(folder)


def shrink_pi(monkeypatch, kind, vlm, folder):
    """Make LeRobot's pi0 or pi05 small, which no config can, with an open model's tokenizer."""
    from transformers import AutoTokenizer

    module = import_module(f"lerobot.policies.{kind}.modeling_{kind}")
    sizes = {"width": 16, "depth": 2, "mlp_dim": 16, "num_heads": 8, "num_kv_heads": 1}
    monkeypatch.setattr(
        module, "get_gemma_config", lambda _: module.GemmaConfig(**sizes, head_dim=2)
    )
    build = module.PaliGemmaForConditionalGenerationWithPiGemma

    def small(config):
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        config.vision_config.update({**vision, "num_hidden_layers": 1, "projection_dim": 16})
        return build(config=config)

    monkeypatch.setattr(module, "PaliGemmaForConditionalGenerationWithPiGemma", small)
    monkeypatch.chdir(folder)  # where a folder of that name stands in for the gated tokenizer
    AutoTokenizer.from_pretrained(vlm).save_pretrained("google/paligemma-3b-pt-224")


def save_policy(folder, kind, *, stats=None, inputs=None, edit=None, seed=0, **settings):
    """`inputs` has further features, and `edit` may change the processors before they are saved."""
    stats = stats or statistics()
    features = {
        **{f"observation.images.{name}": ("VISUAL", (3, HEIGHT, WIDTH)) for name in CAMERAS},
        "observation.state": ("STATE", stats["observation.state"]["mean"].shape),
        **(inputs or {}),
    }
    config = make_policy_config(
        kind,
        device="cpu",
        input_features={
            key: PolicyFeature(FeatureType(form[0]), form[1])
            for key, form in features.items()
            if form
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        **{**SMALL.get(kind, {}), **settings},
    )
    torch.manual_seed(seed)
    get_policy_class(kind)(config).save_pretrained(folder)
    tensors = {key: {k: torch.tensor(v) for k, v in own.items()} for key, own in stats.items()}
    processors = make_pre_post_processors(config, dataset_stats=tensors)
    if edit:
        edit(*processors)
    for processor in processors:
        processor.save_pretrained(folder)
    return folder


class Reference:
    """A checkpoint as LeRobot's own scripts run it."""

    def __init__(self, folder):
        config = PreTrainedConfig.from_pretrained(folder)
        self.policy = get_policy_class(config.type).from_pretrained(folder, config=config).eval()
        self.before, self.after = make_pre_post_processors(config, pretrained_path=str(folder))

    def batch(self, frame, task):
        frame = {key: np.array(value) for key, value in frame.items()}
        return self.before(prepare_observation_for_inference(frame, torch.device("cpu"), task))

    def select(self, frames, task, steps, seed):
        """Return what a control loop gets, one step a call, from a decision at the last frame."""
        self.policy.reset()
        for frame in frames[:-1]:
            self.policy.select_action(self.batch(frame, task))
            self.policy._queues["action"].clear()
        torch.manual_seed(seed)
        batches = (self.batch(frames[-1], task) for _ in range(steps))
        return np.concatenate([self.after(self.policy.select_action(b)).numpy() for b in batches])
