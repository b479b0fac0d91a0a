"""Small LeRobot policies with random weights, saved by LeRobot, and its own way to run them."""

import shutil
from importlib import import_module
from pathlib import Path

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
    "vqbet": {
        "n_obs_steps": 3,
        "crop_shape": (40, 56),
        "spatial_softmax_num_keypoints": 4,
        "vqvae_embedding_dim": 16,
        "gpt_input_dim": 16,
        "gpt_output_dim": 16,
        "gpt_hidden_dim": 16,
        "gpt_n_layer": 1,
        "gpt_n_head": 2,
        "pretrained_backbone_weights": None,
    },
    "tdmpc": {"latent_dim": 8, "mlp_dim": 16, "n_gaussian_samples": 64, "n_pi_samples": 4},
    "groot": {"chunk_size": 16, "n_action_steps": 12, "use_bf16": False},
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


def save_small_groot(vlm):
    """Write a GR00T base model at a fraction of the size, and return its folder.

    An open model's tokenizer, in the working folder, stands in for that of the gated backbone.
    """
    from lerobot.policies.groot.groot_n1_7 import GR00TN17, GR00TN17Config
    from transformers import (
        AutoTokenizer,
        Qwen2VLImageProcessor,
        Qwen3VLConfig,
        Qwen3VLVideoProcessor,
    )

    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    tokenizer = AutoTokenizer.from_pretrained(vlm, extra_special_tokens=marks)
    tokenizer.image_token = marks[1]
    tokenizer.chat_template = (
        "{% for part in messages[0].content %}{{ part.text or '"
        + "".join(marks[:3])
        + "' }}{% endfor %}"
    )
    for part in (tokenizer, Qwen2VLImageProcessor(patch_size=16), Qwen3VLVideoProcessor()):
        part.save_pretrained("nvidia/Cosmos-Reason2-2B")
    start, image, end, video = tokenizer.convert_tokens_to_ids(marks)
    sizes = {"hidden_size": 16, "intermediate_size": 16}
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 1e4}
    text = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    text |= {"head_dim": 8, "vocab_size": len(tokenizer), "rope_parameters": rope}
    vision = {"depth": 1, "num_heads": 2, "out_hidden_size": 16, "deepstack_visual_indexes": [0]}
    Qwen3VLConfig(
        text_config=sizes | text,
        vision_config=sizes | vision,
        vision_start_token_id=start,
        image_token_id=image,
        vision_end_token_id=end,
        video_token_id=video,
        tie_word_embeddings=True,
    ).save_pretrained(backbone := Path("Qwen/Qwen3-VL-small").absolute())
    heads = {"num_attention_heads": 2, "attention_head_dim": 8, "positional_embeddings": None}
    config = GR00TN17Config(
        model_name=str(backbone),
        select_layer=2,
        backbone_embedding_dim=16,
        hidden_size=16,
        input_embedding_dim=16,
        vl_self_attention_cfg=heads | {"num_layers": 1},
        diffusion_model_cfg=heads
        | {"num_layers": 2, "output_dim": 16, "interleave_self_attention": True},
    )
    GR00TN17(config, load_backbone_weights=False).save_pretrained(base := Path("base").absolute())
    return str(base)


def save_adapter(folder, base, *, seed=0, **settings):
    """Write an adapter for the checkpoint `base` as lerobot-train does, with random weights."""
    config = PreTrainedConfig.from_pretrained(base)
    config.pretrained_path = base
    policy = get_policy_class(config.type).from_pretrained(base, config=config)
    model = policy.wrap_with_peft(peft_cli_overrides=settings)
    torch.manual_seed(seed)
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        weight.data += 0.05 * torch.randn_like(weight)
    shutil.copytree(base, folder, ignore=shutil.ignore_patterns("model.safetensors"))
    model.save_pretrained(folder)
    config.save_pretrained(folder)
    return folder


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
        weights = folder
        if config.use_peft:
            from peft import PeftConfig, PeftModel

            weights = PeftConfig.from_pretrained(folder).base_model_name_or_path
        self.policy = get_policy_class(config.type).from_pretrained(weights, config=config).eval()
        if config.use_peft:
            self.policy = PeftModel.from_pretrained(self.policy, folder).eval()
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
