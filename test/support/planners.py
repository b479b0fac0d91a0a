"""A tiny LLaVA that has learnt to repeat the last word of its question, so a test can steer it."""

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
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
