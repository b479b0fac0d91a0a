"""`vla-ros plan`, and the labelled sets that it reads."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.cli.image_files import read_image
from vla_ros.errors import VlaRosError


def plan(*words):
    done = CliRunner().invoke(app, ["plan", "--json", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout), done.stderr


@pytest.fixture
def senna(vectors):
    return ("--planner", "senna", "--checkpoint", vectors / "senna/checkpoint")


@pytest.fixture
def echo(echo_model, tmp_path):
    Image.new("RGB", (20, 20)).save(tmp_path / "a.png")
    words = ("--question", "Say {word}", "--vocabulary", "order=go, slow, stop")
    return ("--planner", "vlm", "--checkpoint", echo_model, *words)


@pytest.mark.parametrize("config", [(), ("--config", "senna_vehicle")])
def test_the_senna_case(senna, vectors, config):
    images = [f"--image={path}" for path in sorted(vectors.glob("senna/case/*.png"))]
    answer, _ = plan(*senna, *config, *images, "--set", "speed=8.7", "--set", "command=turn left")
    assert answer["text"] == "KEEP, STRAIGHT"
    assert answer["decision"] == {"speed": "KEEP", "path": "STRAIGHT"}


def test_sennas_evaluation_file_is_scored_on_its_planning_questions(senna, vectors, tmp_path):
    case = json.loads((vectors / "senna/case/input.json").read_text())
    question = case["prompt"].partition("USER: ")[2].removesuffix(" ASSISTANT:")

    def entry(asked, answer):
        turns = [{"from": "human", "value": asked}, {"from": "gpt", "value": answer}]
        return {"token": "t", "image": "x.jpg", "images": case["images"], "conversations": turns}

    entries = [entry(question, f"{speed}, STRAIGHT\n") for speed in ("KEEP", "KEEP", "STOP")]
    (tmp_path / "set.json").write_text(json.dumps([entry("Describe it.", "A road."), *entries]))
    root = ("--image-root", vectors / "senna/case")
    figures, table = plan(*senna, "--labelled", tmp_path / "set.json", *root)
    assert (figures["samples"], figures["accuracy"]) == (3, 2 / 3)
    assert figures["parts"]["speed"]["f1"] == {
        "KEEP": 0.8,
        "ACCELERATE": None,
        "DECELERATE": None,
        "STOP": 0,
    }
    assert figures["parts"]["speed"]["confusion"]["STOP"]["KEEP"] == 1
    assert "path: accuracy 100.0%" in table


def test_our_labelled_set_as_an_editor_saves_it(echo, tmp_path):
    samples = [
        {"images": ["a.png"], "values": {"word": "stop"}, "answer": "Stop"},
        {"images": ["a.png"], "answer": "slow"},
    ]
    text = json.dumps({"version": 1, "samples": samples}, indent=1)
    (tmp_path / "set.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    figures, _ = plan(*echo, "--labelled", tmp_path / "set.json", "--set", "word=go")
    assert [answer["text"] for answer in figures["answers"]] == ["stop", "go"]
    assert (figures["accuracy"], figures["majority_accuracy"]) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"samples": [', "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "has no planning question"),
        ("[1]", "not a labelled set"),
        ('{"version": 9, "samples": []}', "version"),
        ('{"samples": [{"image": "a.png", "answer": "go"}]}', "Did you mean 'images'"),
        ('{"samples": [{"images": ["a.png"], "answer": "halt"}]}', "Sample 0 .* answer 'halt'"),
        ('{"samples": [{"images": ["a.png"], "answer": "go"}]}', "Sample 0 .* a value for 'word'"),
        ('{"samples": [{"images": ["b"], "values": {"word": 1}, "answer": "go"}]}', "--image-root"),
    ],
    ids=range(9),
)
def test_a_bad_set_is_refused_with_its_cause(echo, tmp_path, text, message):
    (tmp_path / "set.json").write_text(text)
    with pytest.raises(VlaRosError, match=message):
        plan(*echo, "--labelled", tmp_path / "set.json")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--planner sena", "'senna' or 'vlm'"),
        ("--planner senna --set speed=1", "such as --set command="),
        ("--planner senna --set sped=1", "Did you mean 'speed'"),
        ("--planner senna --set speed=1 --set command=left", "Did you mean 'turn left'"),
        ("--planner senna --set speed=1 --set command=turn_left", "an image for each of FRONT"),
        ("--planner vlm --vocabulary a=x,y --question why", "Cannot read the image"),
        ("--planner senna --question why", "Senna's question is fixed"),
        ("--planner vlm", "needs a vocabulary"),
        ("--planner vlm --vocabulary a=x,y", "needs a question"),
    ],
)
def test_bad_arguments_are_refused_before_a_model_loads(words, message):
    with pytest.raises(VlaRosError, match=message):
        plan("--image", __file__, *words.split())


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    grey = np.arange(6, dtype=np.uint8).reshape(2, 3) * 40
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "phone.png", exif=turned)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("phone.png", "deep.png"):
        np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([grey] * 3))
