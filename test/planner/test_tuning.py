"""`vla-ros tune`, and the folder that it writes, on a tiny LLaVA."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.config import load_platform
from vla_ros.errors import VlaRosError
from vla_ros.launching.isolation import claim_domain
from vla_ros.planner.adapter import Adapter
from vla_ros.planner.labelled import Sample, read_labelled
from vla_ros.planner.tuning.examples import Examples
from vla_ros.planner.tuning.held_out import split

from support.kept import KEPT
from support.planners import family, write_light_set

ASKING = ("--question", "Say {word}", "--vocabulary", "pace=go,stop")
SAMPLE = KEPT / "tuned_planner"


def run(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout), done.stderr


def ask(checkpoint, *flags):
    images = [f"--image={SAMPLE}/set/0_stop_{view}.png" for view in ("scene", "wrist")]
    return run("plan", "--checkpoint", checkpoint, *images, "--set", "word=slow", *flags)


def test_it_learns_from_the_images_and_plan_gives_the_calibrated_probabilities(
    echo_model, tmp_path
):
    path, out = write_light_set(tmp_path), tmp_path / "tuned"
    base = ("--checkpoint", echo_model, *ASKING)
    before, _ = run("plan", "--planner", "vlm", *base, "--labelled", path)
    assert before["accuracy"] < 0.8
    assert not before["calibrated"]

    flags = ("--epochs", 30, "--learning-rate", 0.01)
    figures, _ = run("tune", path, *base, *flags, "--out", out)
    assert (figures["samples"], figures["held_out"]["episodes"]) == (16, 2)
    assert not any("vision" in name for name in load_file(out / "adapter_model.safetensors"))

    after, table = run("plan", "--checkpoint", out, "--labelled", path)
    assert after["accuracy"] == 1
    assert after["calibrated"]
    assert "before calibration" in table
    # Four right answers support five in six, however sure the model is.
    assert all(
        0.7 < each["probability"] < 0.9 < each["raw_probability"] for each in after["answers"]
    )


def test_the_kept_checkpoint_answers_its_kept_set_as_it_did():
    figures, _ = run(
        "plan", "--checkpoint", SAMPLE / "checkpoint", "--labelled", SAMPLE / "set/set.json"
    )
    expected = json.loads((SAMPLE / "expected.json").read_text())
    assert figures["calibrated"]
    for answer, (text, probability) in zip(figures["answers"], expected, strict=True):
        assert (answer["text"], answer["probability"]) == (
            text,
            pytest.approx(probability, abs=1e-4),
        )


@pytest.mark.parametrize(
    ("flags", "key"),
    [
        (("--question", "Say {word} Say"), "question"),
        (("--vocabulary", "pace=go,slow,stop"), "vocabulary"),
        (("--decoding", "free"), "decoding"),
    ],
)
def test_another_question_is_not_passed_off_as_calibrated(flags, key):
    answer, remarks = ask(SAMPLE / "checkpoint", *flags)
    assert not answer["calibrated"]
    assert answer["probability"] == answer["raw_probability"]
    assert f"not calibrated: {key} is" in remarks


def test_the_order_of_the_words_and_the_parts_name_do_not_matter():
    assert ask(SAMPLE / "checkpoint", "--vocabulary", "order=stop,go")[0]["calibrated"]


def write_robot(folder, **changes):
    planner = {"kind": "vlm", "checkpoint": str(SAMPLE / "checkpoint"), "question": "Say {word}"}
    planner |= {"views": ["scene", "wrist"], "vocabulary": {"pace": ["go", "stop"]}, **changes}
    parameters = {
        "cameras": {view: {"topic": view} for view in planner["views"]},
        "planner": planner,
    }
    (folder / "robot.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    return folder / "robot.yaml"


def test_a_config_gets_a_sets_images_by_view_and_another_order_is_not_calibrated(tmp_path):
    robot, path = write_robot(tmp_path, views=["wrist", "scene"]), SAMPLE / "set/set.json"
    first = read_labelled(path, load_platform(robot).planner, {})[0]
    assert [image.name for image in first.images] == ["0_go_wrist.png", "0_go_scene.png"]
    figures, remarks = run("plan", "--config", robot, "--labelled", path)
    assert not figures["calibrated"]
    assert "not calibrated: views is" in remarks


def test_planner_node_refuses_a_question_that_was_not_calibrated(tmp_path):
    robot = write_robot(tmp_path, question="Is it safe?")
    command = [sys.executable, "-m", "vla_ros.nodes.planner_node", "--ros-args", "--params-file"]
    environment = {**os.environ, "ROS_DOMAIN_ID": str(claim_domain())}
    done = subprocess.run(
        [*command, robot], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode
    assert "planner.question is 'Is it safe?', but the checkpoint was calibrated" in done.stderr


def without_a_tensor(path):
    save_file({name: each.clone() for name, each in list(load_file(path).items())[1:]}, path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("base/model.safetensors", without_a_tensor, "other weights now"),
        ("checkpoint/adapter_model.safetensors", without_a_tensor, "does not fit its base"),
        ("checkpoint/adapter_model.safetensors", Path.unlink, "Cannot read"),
        ("checkpoint/planner.json", lambda path: path.write_text("{"), "Cannot use"),
        ("checkpoint/planner.json", lambda path: path.write_text('{"version": 9}'), "Upgrade"),
    ],
)
def test_a_damaged_checkpoint_or_a_changed_base_is_refused(tmp_path, name, damage, message):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    damage(tmp_path / name)
    with pytest.raises(VlaRosError, match=message):
        ask(tmp_path / "checkpoint")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda stored: stored["samples"][3].pop("episode"), (), "names no episode"),
        (lambda stored: stored.pop("views"), (), "which camera"),
        (lambda stored: stored.update(samples=stored["samples"][:4]), (), "has 2 episodes"),
        (
            lambda stored: stored["samples"].append({**stored["samples"][0], "episode": "b"}),
            (),
            "both trained on and held out",
        ),
        (dict, ("--vocabulary", "pace=go,slow,stop"), "is 'slow' in 0 of"),
        (dict, ("--checkpoint", SAMPLE / "checkpoint"), "fine-tuned already"),
        (dict, ("--image-side", 64), "takes no --image-side"),
        (dict, ("--out", SAMPLE), "exists already"),
    ],
)
def test_what_cannot_be_calibrated_is_refused_before_training(tmp_path, change, flags, message):
    path = write_light_set(tmp_path)
    change(stored := json.loads(path.read_text()))
    path.write_text(json.dumps(stored))
    words = ("--checkpoint", SAMPLE / "base", *ASKING, "--out", tmp_path / "out", *flags)
    with pytest.raises(VlaRosError, match=message):
        run("tune", path, *words)
    assert not (tmp_path / "out").exists()


def test_senna_is_refused(tmp_path):
    with pytest.raises(VlaRosError, match="Only a vlm"):
        run("tune", "set.json", "--config", "senna_vehicle", "--out", tmp_path)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(3, 30), st.integers(2, 3), st.floats(0.01, 0.5), st.integers(0, 99))
def test_an_episode_is_on_one_side_and_a_rare_word_on_both(episodes, rare, share, seed):
    samples = [
        Sample([Path(f"{n}_{word}")], "?", {"pace": word}, episode=str(n))
        for n in range(episodes)
        for word in ("go", "stop")[: 1 + (n < rare)]
    ]
    sides = split(samples, {"pace": ("go", "stop")}, share, seed)
    assert sum(map(len, sides)) == len(samples)
    assert not set.intersection(*({each.episode for each in side} for side in sides))
    assert all({each.truth["pace"] for each in side} == {"go", "stop"} for side in sides)


@pytest.mark.parametrize(
    ("name", "keeps"), [("llava", True), ("gemma3", True), ("qwen3_vl", False)]
)
def test_the_loss_of_a_padded_batch_is_transformers_own_for_each_sample(name, keeps, tmp_path):
    torch.manual_seed(0)
    config, prompt = family(name)
    network = AutoModelForImageTextToText.from_config(config).eval()
    spellings = {"go": (20,), "go slowly": (20, 21, 22)}

    def with_tokens(*tokens):
        ids = torch.tensor([tokens], dtype=torch.long)
        tails = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        tails |= {key: torch.zeros_like(ids) for key in prompt if key.endswith("type_ids")}
        return prompt | {key: torch.cat([prompt[key], tail], 1) for key, tail in tails.items()}

    model = SimpleNamespace(
        network=network,
        end_tokens=[1],
        prompt=lambda images, question: with_tokens(*map(int, question)),
        spellings=lambda answer: [spellings[answer]],
    )
    samples = [
        Sample([Path("a")], "3", {"a": "go"}),
        Sample([Path("a")], "3434", {"a": "go slowly"}),
    ]
    expected = 0
    for question, answer in (((3,), (20, 1)), ((3, 4, 3, 4), (20, 21, 22))):
        inputs = with_tokens(*question, *answer)
        labels = inputs["input_ids"].clone()
        labels[:, : -len(answer)] = -100
        expected += network(**inputs, labels=labels).loss * len(answer) / 2

    examples = Examples(model, list(spellings), samples[0], lambda sample: [], tmp_path)
    batch = list(map(examples.prepare, samples))
    assert (examples.keeps_images, len(list(tmp_path.iterdir()))) == (keeps, keeps)
    Adapter(network, 2)  # which starts with no effect
    (loss := examples.loss(batch)).backward()
    torch.testing.assert_close(loss, expected, atol=1e-3, rtol=0)
    assert all(each.grad is not None for each in network.parameters() if each.requires_grad)
