"""`vla-ros doctor` as a user runs it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.errors import VlaRosError
from vla_ros.training.collect import collect_episode, episode_path

from support.examined import PICTURE, camera, joints, sound
from support.recorded import write
from support.streams import make_config


def doctor(*arguments):
    return CliRunner().invoke(app, ["doctor", *map(str, arguments)], catch_exceptions=False)


def saved(config, folder):
    parameters = config.model_dump(mode="json", exclude_defaults=True)
    (folder / "robot.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    return folder / "robot.yaml"


@pytest.mark.live  # doctor times the model
def test_a_recording_of_the_simulated_cell_has_no_problem(tmp_path):
    collect_episode(tmp_path, 0, 0)
    done = doctor(episode_path(tmp_path, 0, 0), "--json", "--out", tmp_path / "new" / "images")
    figures = json.loads(done.stdout)
    assert (done.exit_code, figures["problems"]) == (0, [])
    assert done.stderr.endswith("No problems found.\n")
    assert len(figures["streams"]) == 4
    assert [Image.open(path).size for path in figures["images"]] == [(2 * 96, 96)] * 2


def test_problems_exit_with_1_and_names_stay_text(tmp_path):
    config = make_config(policy="nonesuch", **{"cameras.a/b c": {"topic": "/third"}})
    topics = sound() | {"joints": joints({"\x1b[2J": 0.0}), "third": camera("/third")}
    arguments = (write(tmp_path / "bag", topics), "--config", saved(config, tmp_path))
    done = doctor(*arguments, "--out", tmp_path / "out")
    assert done.exit_code == 1
    assert "Problem: /joints has no joint a, b, g.\n  -> It has \\x1b[2J." in done.stdout
    assert done.stdout.endswith("2 problems found.\n")
    np.testing.assert_equal(np.array(Image.open(tmp_path / "out" / "a%2Fb%20c.png")), PICTURE)
    with pytest.raises(VlaRosError, match="exists already"):
        doctor(*arguments, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["no_bag"], "no_bag"), (["--seconds", "nan"], "1 to 600"), (["--domain-id", "999"], "0 to")],
)
def test_bad_input_exits_with_2(arguments, words):
    command = [sys.executable, "-m", "vla_ros.cli", "doctor", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
