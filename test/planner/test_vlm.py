"""The vlm planner: on the real SmolVLM, on a tiny LLaVA, and its cache on other families."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, ConfigError, InputError
from vla_ros.planner.cached_prompt import CachedPrompt
from vla_ros.planner.decoding import free
from vla_ros.planner.planner import load_planner

from support.planners import TEXT, VISION, WORDS

GREY = np.full((24, 32, 3), 128, np.uint8)


def load(checkpoint, **settings):
    settings = {"question": "Say {word}", "vocabulary": {"order": WORDS}, **settings}
    return load_planner(
        PlannerSettings(kind="vlm", checkpoint=str(checkpoint), device="cpu", **settings)
    )


def test_the_real_smolvlm_names_a_colour_in_one_pass():
    planner = load(
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        question="What color is the {thing}? Answer with one word.",
        vocabulary={"color": ("red", "green", "blue")},
    )
    picture = np.full((96, 96, 3), 255, np.uint8)
    picture[24:72, 24:72] = (0, 0, 255)
    answer = planner.decide([picture], {"thing": "square"})
    assert (answer.decision, answer.passes) == ({"color": "blue"}, 1)
    assert answer.probability > 0.8
    assert planner.model.prompt([picture], "?")["pixel_values"].shape[:2] == (1, 1), "not tiled"


@pytest.mark.parametrize("decoding", ["constrained", "free"])
def test_the_values_reach_the_model_and_its_answer_comes_back(echo_model, decoding):
    planner = load(echo_model, decoding=decoding, views=("scene", "wrist"))
    for word in WORDS:
        answer = planner.decide([GREY, GREY], {"word": word})
        assert (answer.text, answer.decision) == (word, {"order": word})
        assert answer.probability > 0.9
    prompt = planner.model.text(planner.model.prompt([GREY, GREY], "Say go")["input_ids"][0])
    assert prompt == "scene view : wrist view : Say go Answer"


def test_only_constrained_decoding_always_gives_a_decision(echo_model):
    words = {"vocabulary": {"order": ("go", "slow")}}
    answer = load(echo_model, decoding="free", **words).decide([GREY], {"word": "stop"})
    assert (answer.text, answer.decision) == ("stop", {})
    assert load(echo_model, **words).decide([GREY], {"word": "stop"}).text in ("go", "slow")


def test_a_model_without_a_chat_template_gets_the_images_and_then_the_question(
    echo_model, tmp_path
):
    copy = shutil.copytree(echo_model, tmp_path / "copy")
    (copy / "chat_template.jinja").unlink()
    assert load(copy, question="Say {word} Answer").decide([GREY], {"word": "slow"}).text == "slow"


def test_a_value_cannot_pass_for_a_special_token(echo_model):
    with pytest.raises(InputError, match="holds '<image>'"):
        load(echo_model).decide([GREY], {"word": "<image>"})


def test_the_image_processor_takes_the_configs_settings(echo_model):
    planner = load(echo_model, processor={"crop_size": {"height": 8, "width": 16}})
    assert planner.model.prompt([GREY], "Say go")["pixel_values"].shape == (1, 3, 8, 16)


def test_what_cannot_work_is_refused_on_loading(echo_model, tmp_path):
    with pytest.raises(ConfigError, match="no spelling of its own for 'left'"):
        load(echo_model, vocabulary={"side": ("left", "right")})
    with pytest.raises(ConfigError, match="Did you mean 'do_center_crop'"):
        load(echo_model, processor={"do_centre_crop": False})
    with pytest.raises(CheckpointError, match="Cannot load the processor"):
        load(tmp_path)
    path = shutil.copytree(echo_model, tmp_path / "copy") / "model.safetensors"
    save_file({k: v.clone() for k, v in load_file(path).items() if "linear_2" not in k}, path)
    with pytest.raises(CheckpointError, match=r"lacks the tensor .*linear_2"):
        load(path.parent)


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


@pytest.mark.parametrize("name", ["llava", "gemma3", "qwen3_vl"])
def test_the_cache_gives_generates_logits_however_the_answer_is_fed(name):
    torch.manual_seed(0)
    config, prompt = family(name)
    model = AutoModelForImageTextToText.from_config(config).eval()
    settings = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    plain = model.generate(**prompt, max_new_tokens=6, eos_token_id=None, **settings)
    tokens = plain.sequences[0, -6:].tolist()
    assert free(CachedPrompt(model, prompt).logits_after, [], 6)[0] == tokens
    for lengths in ([0, 1, 2], [2, 5], [0, 3, 4], [5]):
        reading = CachedPrompt(model, prompt)
        for n in lengths:
            torch.testing.assert_close(
                reading.logits_after(tokens[:n]), plain.logits[n][0], atol=1e-3, rtol=0
            )
