"""Senna beside what upstream's code gave for the tiny checkpoint in ../shared/vectors."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import CLIPImageProcessorPil

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, InputError
from vla_ros.planner.cached_prompt import CachedPrompt
from vla_ros.planner.decoding import free
from vla_ros.planner.planner import load_planner
from vla_ros.planner.senna.prompts import planning_question, prompt_ids

VALUES = {"speed": "8.7", "command": "turn left"}
QUESTION = planning_question(VALUES)


def load(checkpoint, **settings):
    return load_planner(
        PlannerSettings(kind="senna", checkpoint=str(checkpoint), device="cpu", **settings)
    )


@pytest.fixture(scope="module")
def folder(vectors):
    return vectors / "senna"


@pytest.fixture(scope="module")
def planner(folder):
    return load(folder / "checkpoint")


@pytest.fixture(scope="module")
def images(folder):
    return [np.array(Image.open(path)) for path in sorted(folder.glob("case/*.png"))]


@pytest.fixture(scope="module")
def expected(folder):
    return np.load(folder / "case/expected.npz")


def changed(folder, copy, tensors=lambda shard: shard, **config):
    shutil.copytree(folder / "checkpoint", copy, copy_function=shutil.copyfile)
    for path in copy.glob("*.bin"):
        torch.save(tensors(torch.load(path, weights_only=True)), path)
    path = copy / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return copy


def without(part):
    return lambda shard: {name: tensor for name, tensor in shard.items() if part not in name}


@torch.inference_mode()
def test_every_stage_is_upstreams(planner, images, expected):
    def close(ours, name, tolerance):
        theirs = expected[name]
        np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, rtol=0, atol=tolerance)

    model, vision = planner.model, planner.model.vision
    assert prompt_ids(model.tokenizer, QUESTION) == expected["input_ids"][0].tolist()
    close(vision.pixels(images), "pixel_values", 1e-6)
    close(vision.features(vision.pixels(images))[:, ::16], "vision_features_every16", 2e-5)
    close(vision.tokens(images), "image_tokens", 2e-5)
    close(model.prompt(images, QUESTION)["inputs_embeds"], "inputs_embeds", 2e-5)

    reading, hidden, tokens = read(model, images), [], expected["tokens"].tolist()
    with model.network.model.norm.register_forward_hook(
        lambda *call: hidden.append(call[2][0, -1])
    ):
        logits = torch.stack([reading.logits_after(tokens[:n]) for n in range(len(tokens))])
    close(torch.stack(hidden), "hidden", 5e-5)
    close(logits[0], "first_logits", 2e-4)
    close(logits.gather(1, torch.tensor(expected["top32_ids"])), "top32_logits", 2e-4)


def read(model, images):
    return CachedPrompt(model.network, model.prompt(images, QUESTION))


def test_cached_and_uncached_decoding_give_upstreams_tokens(planner, images, expected):
    model = planner.model
    cached, _ = free(read(model, images).logits_after, model.end_tokens, 20)
    anew, _ = free(lambda said: read(model, images).logits_after(said), model.end_tokens, 20)
    assert cached == anew == expected["tokens"].tolist()


def test_the_constrained_answer_is_the_free_one_in_under_half_the_passes(planner, folder, images):
    ours = planner.decide(images, VALUES)
    unconstrained = load(folder / "checkpoint", decoding="free").decide(images, VALUES)
    assert ours.text == unconstrained.text == "KEEP, STRAIGHT"
    assert ours.decision == unconstrained.decision == {"speed": "KEEP", "path": "STRAIGHT"}
    assert (ours.passes, unconstrained.passes) == (2, 9)
    assert 0 < unconstrained.probability < ours.probability < 1


def test_values_are_read_as_people_type_them():
    assert planning_question({"speed": "8", "command": " TURN_LEFT"}) == QUESTION
    assert "speed is 0 m/s" in planning_question({**VALUES, "speed": "-0.4"})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"speed": "nan"}, "speed must be a number"),
        ({"speed": "inf"}, "speed must be a number"),
        ({"speed": "8,7"}, "speed must be a number"),
        ({"command": "turn lefft"}, "Did you mean 'turn left'"),
    ],
)
def test_a_bad_value_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        planning_question(VALUES | values)


def test_a_prompt_that_does_not_fit_is_refused(planner, images):
    with pytest.raises(InputError, match="an image for each of FRONT"):
        planner.decide(images[:5], VALUES)
    with pytest.raises(InputError, match="the limit is 2048"):
        planner.ask(images, "1" * 2000)


def test_a_tower_that_the_shards_lack_comes_from_the_configs_folder(
    folder, images, expected, tmp_path
):
    tower = str(folder / "clip-vit-large-patch14-336")
    copy = changed(folder, tmp_path / "copy", without("vision_tower"), mm_vision_tower=tower)
    tokens = load(copy).model.vision.tokens(images).detach()
    np.testing.assert_allclose(tokens, expected["image_tokens"], rtol=0, atol=2e-5)


def test_without_padding_the_pixels_are_clips_own(folder, images, tmp_path):
    vision = load(changed(folder, tmp_path / "copy", image_aspect_ratio="square")).model.vision
    clip = CLIPImageProcessorPil.from_pretrained(folder / "clip-vit-large-patch14-336")
    views = [images[0], images[1].transpose(1, 0, 2)[:-3]]
    np.testing.assert_allclose(vision.pixels(views), clip(views).pixel_values, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tensors": without("layers.1.mlp.up_proj")}, "lacks the tensor .*up_proj"),
        ({"tensors": without("layers.1.self_attn.out_proj")}, "lacks the tensor .*out_proj"),
        ({"tensors": without("img_adapter")}, "lacks 'model.img_adapter"),
        ({"tensors": lambda shard: {"code": Path()}}, "holds more than tensors"),
        ({"num_hidden_layers": 1}, "unexpected tensor 'model.layers.1"),
        ({"intermediate_size": 48}, r"has the shape \[16, 44\], not \[16, 48\]"),
        ({"mm_projector_type": "linear"}, "mm_projector_type 'linear'"),
    ],
)
def test_a_checkpoint_that_would_not_load_whole_is_refused(folder, tmp_path, change, message):
    with pytest.raises(CheckpointError, match=message):
        load(changed(folder, tmp_path / "copy", **change))


def test_damaged_weights_give_no_decision(folder, images, tmp_path):
    def spoil(shard):
        return {
            name: t * torch.nan if name == "model.norm.weight" else t for name, t in shard.items()
        }

    with pytest.raises(CheckpointError, match="NaN"):
        load(changed(folder, tmp_path / "copy", spoil)).decide(images, VALUES)
