"""The vlm planner: on the real SmolVLM, on a tiny LLaVA, and its cache on other families."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, ConfigError, InputError
from vla_ros.planner.cached_prompt import CachedPrompt
from vla_ros.planner.decoding import free
from vla_ros.planner.planner import load_planner
from vla_ros.planner.tuned import Base

from support.planners import WORDS, family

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


def test_the_real_smolvlm_runs_on_a_smaller_image_at_a_pinned_commit():
    base = Base.pin("HuggingFaceTB/SmolVLM-256M-Instruct")
    assert base.name == "HuggingFaceTB/SmolVLM-256M-Instruct"
    assert base.commit
    own = {"question": "What color is this? One word.", "vocabulary": {"color": ("red", "blue")}}
    with pytest.raises(ConfigError, match="multiple of 64"):
        load(base.name, processor={"max_image_size": {"longest_edge": 100}}, **own)
    smaller = {"max_image_size": {"longest_edge": 128}}
    planner = load(base.checkpoint(Path()), processor=smaller, **own)
    assert planner.decide([np.full((9, 9, 3), (0, 0, 255), np.uint8)], {}).text == "blue"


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
