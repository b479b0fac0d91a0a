"""A tiny LLaVA that has learnt to repeat the last word of its question, so a test can steer it.

Also a set for it to learn, and tiny configs of other families.
"""

import json

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    CLIPImageProcessorPil,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    PreTrainedTokenizerFast,
)

WORDS = ("go", "slow", "stop")
_TOKENS = ("<unk>", "<end>", "<image>", "Say", "Answer", "view", ":", "scene", "wrist", *WORDS)
_TEMPLATE = (
    "{% for part in messages[0].content %}"
    "{{ '<image>' if part.type == 'image' else part.text }} {% endfor %}Answer"
)
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}
VISION = {**TEXT, "image_size": 16, "patch_size": 8}


def save_echo_model(folder):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(_TOKENS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", extra_special_tokens={"image_token": "<image>"}
    )
    processor = LlavaProcessor(
        CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16),
        tokenizer,
        patch_size=8,
        num_additional_image_tokens=1,
        vision_feature_select_strategy="default",
        chat_template=_TEMPLATE,
    )
    torch.manual_seed(0)
    text = {**TEXT, "model_type": "llama", "vocab_size": len(_TOKENS), "eos_token_id": 1}
    model = LlavaForConditionalGeneration(
        LlavaConfig(vision_config=VISION, text_config=text, image_token_index=2)
    )
    optimiser, rng = torch.optim.Adam(model.parameters(), 5e-3), np.random.default_rng(0)
    for step in range(100):
        views = ("<image>", "scene view : <image> wrist view : <image>")[step % 2]
        pictures = list(rng.integers(256, size=(3 * (1 + step % 2), 16, 16, 3), dtype=np.uint8))
        texts = [f"{views} Say {word} Answer {word} <end>" for word in WORDS]
        inputs = processor(images=pictures, text=texts, return_tensors="pt")
        labels = inputs.input_ids.clone()
        labels[:, :-2] = -100
        optimiser.zero_grad()
        model(**inputs, labels=labels).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def write_light_set(folder, episodes=10):
    """Write a set in which a bright wrist view means go, and a dark one stop. Returns its file."""
    rng, samples = np.random.default_rng(0), []
    for episode in range(episodes):
        for answer, low in (("go", 160), ("stop", 0)):
            names = [f"{episode}_{answer}_{view}.png" for view in ("scene", "wrist")]
            for name, (least, most) in zip(names, ((0, 256), (low, low + 96)), strict=True):
                pixels = rng.integers(least, most, (16, 16, 3), dtype=np.uint8)
                Image.fromarray(pixels).save(folder / name)
            values = {"word": "slow" + " slow" * (episode % 2)}  # prompts of two lengths
            samples.append(
                {"images": names, "values": values, "answer": answer, "episode": episode}
            )
    stored = {"version": 2, "views": ["scene", "wrist"], "samples": samples}
    (folder / "set.json").write_text(json.dumps(stored))
    return folder / "set.json"


def family(name):
    """Return a tiny model's config, and a prompt in which token 9 stands for the image."""
    text = {**TEXT, "vocab_size": 50, "head_dim": 16, "initializer_range": 0.5, "pad_token_id": 0}
    ids = torch.tensor([[5, 8, 9, 9, 9, 9, 10, 6, 7]])
    prompt = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    prompt["pixel_values"] = torch.randn(1, 3, 16, 16)
    config = {"text_config": text, "vision_config": dict(VISION), "image_token_id": 9}
    if name == "gemma3":  # attends both ways within an image
        config["mm_tokens_per_image"] = 4
        prompt["token_type_ids"] = (ids == 9).long()
    elif name == "qwen3_vl":  # counts positions in three dimensions
        text["rope_parameters"] = {
            "rope_type": "default",
            "rope_theta": 1e2,
            "mrope_section": [2, 3, 3],
        }
        vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
        vision |= {"patch_size": 4, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
        config |= {"vision_config": vision, "vision_start_token_id": 8}
        prompt["pixel_values"], prompt["image_grid_thw"] = (
            torch.randn(16, 96),
            torch.tensor([[1, 4, 4]]),
        )
        prompt["mm_token_type_ids"] = (ids == 9).int()
    return AutoConfig.for_model(name, **config), prompt
