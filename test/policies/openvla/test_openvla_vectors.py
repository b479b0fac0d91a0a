"""Against upstream's own outputs, at the tolerances stated with them."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.policies.openvla import images, resampling

from support.vectors import BASE, CPU, Case, step

VERL = [
    ("verl_causal", "verl", "causal"),
    ("verl_bidirectional", "verl", "bidirectional"),
    ("simplevla_bidirectional", "crop", "bidirectional"),
]


def close(found, expected, tolerance):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=tolerance)


def predict(case, *arguments, files=None, instruction=None, **options):
    command = ["predict", "--json", "--policy", BASE[case.name][0], "--checkpoint", case.checkpoint]
    command += ["--instruction", instruction or case.instructions[0], "--device", "cpu", *arguments]
    command += [f"--image={case.folder / file}" for file in files or case.files]
    command += [f"--option={key}={value}" for key, value in options.items()]
    if "proprio" in case.input:
        command.append(f"--state={','.join(map(str, case.input['proprio']))}")
    result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    return np.array(json.loads(result.stdout)["actions"])


@pytest.mark.parametrize("pipeline", ["plain", "resize", "crop"])
def test_openvla(vectors, pipeline):
    case = Case(vectors, "openvla")
    policy, expected = case.load(), case.expected(f"_{pipeline}")
    image = case.image("image.png" if pipeline == "plain" else f"stage_{pipeline}.png")
    given, output = step(policy, [[image]], case.instructions)
    pixels = policy._network.vision.pixel_values(given.images)
    assert given.ids.tolist() == expected["input_ids"].tolist()
    close(pixels, expected["pixel_values"], 1e-6)
    close(policy._network.vision(pixels, None), expected["projected_patches"], 2e-5)
    close(output.hidden[0], expected["hidden"], 5e-5)
    close(output.logits[0, :, 31744:], expected["logits_31744_32064"], 2e-4)
    close(output.logits[0].logsumexp(1), expected["logsumexp"], 2e-4)
    assert output.choices[0].tolist() == expected["tokens"].tolist()
    from_raw = predict(case, unnorm_key="bridge_orig", image_pipeline=pipeline)
    close(from_raw, expected["actions"][None], 1e-6)


@pytest.mark.parametrize(("name", "preset"), [("oft_l1", "libero"), ("oft_film_aloha", "aloha")])
def test_oft_with_an_l1_head(vectors, name, preset):
    case = Case(vectors, name)
    policy, expected = case.load(image_pipeline="plain"), case.expected()
    views = [case.image(f"stage_crop_{file}") for file in case.files]
    given, output = step(policy, [views], case.instructions, [case.input["proprio"]])
    assert given.ids.tolist() == expected["input_ids"].tolist()
    close(given.proprio[0], expected["proprio_normalized"], 1e-6)
    close(policy._network.vision.pixel_values(given.images), expected["pixel_values"], 1e-6)
    close(output.hidden, expected["hidden"], 5e-5)
    close(policy._actions(output)[0], expected["actions"], 5e-5)

    bounds = policy._scaling.action
    span = np.where(bounds.scaled, (bounds.high - bounds.low) / 2, 1)
    options = {key: value for key, value in BASE[name][1].items() if key != "images"}
    for from_raw in (predict(case, "--preset", preset), predict(case, **options)):
        close(from_raw / span, expected["actions"] / span, 5e-3)


@pytest.mark.parametrize(("suffix", "pipeline", "attention"), VERL)
def test_the_discrete_variant_as_a_left_padded_batch(vectors, suffix, pipeline, attention):
    case = Case(vectors, "verl_discrete")
    policy = case.load(image_pipeline="plain", attention=attention)
    expected = case.expected(f"_{suffix}")
    views = [[case.image(f"stage_crop_{suffix.split('_')[0]}_{i}.png")] for i in range(2)]
    _, output = step(policy, views, case.instructions)
    close(output.hidden, expected["hidden"], 5e-5)
    close(output.logits, expected["logits_31744_32000"], 2e-4)

    rollout = policy.rollout(views, case.instructions, prompt_length=48)
    for key in ("tokens", "input_ids", "attention_mask"):
        assert getattr(rollout, key).tolist() == expected[key].tolist()
    close(rollout.actions, expected["actions"], 1e-6)
    log_probs = torch.tensor(expected["logits_31744_32000"]).log_softmax(2).amax(2)
    close(rollout.log_probs, log_probs, 2e-4)
    if "pixel_values" in expected:
        close(rollout.pixel_values, expected["pixel_values"], 1e-6)

    for row, (file, text) in enumerate(zip(case.files, case.instructions, strict=True)):
        options = {"image_pipeline": pipeline, "attention": attention}
        from_raw = predict(case, "--preset=libero", files=[file], instruction=text, **options)
        close(from_raw, expected["actions"][row], 1e-6)


def on_arrays(function):
    return lambda pixels: function(torch.from_numpy(pixels)).numpy()


def prepared(pipeline):
    return lambda pixels: images.prepare(pixels, pipeline, CPU).numpy()


@pytest.mark.parametrize(
    ("name", "function", "source", "stage", "share"),
    [
        ("openvla", images.jpeg_round_trip, "image", "stage_jpeg", 0),
        ("openvla", on_arrays(resampling.lanczos_resize), "stage_jpeg", "stage_resize", 0.02),
        ("openvla", on_arrays(resampling.centre_crop), "stage_resize", "stage_crop", 0),
        ("oft_l1", prepared("crop"), "wrist_image", "stage_crop_wrist_image", 0.02),
        ("verl_discrete", prepared("crop"), "image_1", "stage_crop_simplevla_1", 0.02),
        ("verl_discrete", prepared("verl"), "image_0", "stage_crop_verl_0", 1),
    ],
)
def test_image_steps_are_within_one_level(vectors, name, function, source, stage, share):
    case = Case(vectors, name)
    errors = np.abs(function(case.image(f"{source}.png")).astype(int) - case.image(f"{stage}.png"))
    assert errors.max() <= 1
    assert errors.mean() <= share


def test_samples_follow_the_softmax_at_the_temperature_and_report_its_log_probabilities(vectors):
    case = Case(vectors, "verl_discrete")
    policy = case.load(image_pipeline="plain", attention="causal", temperature=1.6)
    logits = torch.tensor(case.expected("_verl_causal")["logits_31744_32000"][0])
    wanted = (logits / 1.6).log_softmax(1)
    batch = ([[case.image("stage_crop_verl_0.png")]] * 40, case.instructions[:1] * 40)
    first, again = (
        policy.rollout(*batch, generator=torch.Generator().manual_seed(0)) for _ in "12"
    )
    assert first.tokens.equal(again.tokens)
    close(first.log_probs, wanted[torch.arange(56), first.tokens - 31744], 2e-4)
    # The mean log-probability of true samples is minus the entropy.
    mean = (wanted.exp() * wanted).sum(1)
    deviation = (wanted.exp() * (wanted - mean[:, None]) ** 2).sum(1).mean().sqrt()
    assert abs(first.log_probs.mean() - mean.mean()) < 4 * deviation / (40 * 56) ** 0.5


def test_an_autoregressive_batch_gives_what_each_row_gives_alone(vectors):
    case = Case(vectors, "openvla")
    policy, views = case.load(), [case.image("image.png")]
    texts = ["Put the Carrot on the plate", "go", "move the spoon to the left of the big pot"]
    _, together = step(policy, [views] * 3, texts)
    for row, text in enumerate(texts):
        _, alone = step(policy, [views], [text])
        assert together.choices[row].tolist() == alone.choices[0].tolist()
        close(together.hidden[row], alone.hidden[0], 2e-5)
    rollout = policy.rollout([views], texts[:1])
    expected = case.expected("_plain")
    chosen = expected["logits_31744_32064"][range(7), expected["tokens"] - 31744]
    close(rollout.log_probs[0], chosen - expected["logsumexp"], 4e-4)
