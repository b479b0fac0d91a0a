"""`vla-ros label`: on our cell's bags, and on those of a robot that is not ours."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.errors import VlaRosError
from vla_ros.messages import standard
from vla_ros.planner.labelling.objects import Objects
from vla_ros.planner.labelling.rules import gripper_holds
from vla_ros.recordings.writer import write_bag
from vla_ros.training.collect import collect_episode

from support.kept import ROBOT, SENSED_BAG, SENSED_ROBOT

OPEN, CUP = 0.08, 0.05
START_NS = 1_700_000_000 * 10**9


def label(*words):
    done = CliRunner().invoke(app, ["label", "--json", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def write_grasp(path, stop=CUP, commands=True, outcome=None, instruction="Fetch the Red Cup."):
    """The fingers close on `stop` from 1 s to 1.3 s, and open from 2.5 s. Pixels give the time."""
    messages = [standard.string("/vla/instruction", START_NS, instruction)]
    for step in range(200):
        t, now = step / 50, START_NS + step * 20_000_000
        finger = np.interp(t, [1, 1.3, 2.5, 2.8], [OPEN, stop, stop, OPEN])
        joints = ("shoulder", "elbow", "finger")
        messages.append(standard.joint_state("/joint_states", now, joints, [t / 9, 0, finger]))
        messages.append(standard.wrench("/wrench", now, "", [0, 0, 30 - 12 * (2 < t < 3), 0, 0, 1]))
        if step == 100:
            messages.append(standard.string("/vla/instruction", now, "Put it beside the pen."))
        if commands:
            messages.append(
                standard.float_array("/gripper/commands", now, [OPEN * (not 1 <= t < 2.5)])
            )
        for blue, view in enumerate(("scene", "wrist") if step % 3 == 0 else ()):
            pixels = np.full((4, 6, 3), (step, 0, blue), np.uint8)
            messages.append(standard.rgb_image(f"/{view}/image_raw", now, "", pixels))
    if outcome:
        messages.append(standard.string("/vla/outcome", now, outcome))
    write_bag(path, messages)
    return path


def labelled(folder, *flags, **grasp):
    """Return each sample's time in s, its answer and its values."""
    bag, out = write_grasp(folder / "bag", **grasp), folder / "set"
    label(bag, "--config", ROBOT, "--out", out, "--scenes", 99, *flags)
    samples = json.loads((out / "set.json").read_text())["samples"]
    return [
        (
            Image.open(out / each["images"][0]).getpixel((0, 0))[0] / 50,
            each["answer"],
            each["values"],
        )
        for each in samples
    ]


@pytest.mark.parametrize("commands", [True, False])
def test_held_is_yes_only_while_the_fingers_stand_on_the_object(tmp_path, commands):
    samples = labelled(tmp_path, commands=commands)
    yes, no = ([t for t, answer, _ in samples if answer == word] for word in ("yes", "no"))
    assert len(yes) > 8
    assert all(1.28 <= t <= 2.5 for t in yes)
    assert len(no) > 15
    assert not any(1.1 < t < 2.55 for t in no)


def test_fingers_that_shut_may_hold_paper_and_get_no_label(tmp_path):
    assert not [t for t, _, _ in labelled(tmp_path, stop=0.0005) if 1.1 < t < 2.7]


def test_a_held_object_is_a_yes_for_its_name_and_a_no_for_another(tmp_path):
    samples = labelled(tmp_path, "--object", "thing=cup, red cup,pen")
    held = {(answer, values["thing"]) for t, answer, values in samples if 1.3 < t < 2.5}
    assert held == {("yes", "red cup"), ("no", "cup"), ("no", "pen")}


@pytest.mark.parametrize("doubt", [{"outcome": "wrong_object"}, {"instruction": "cup or pen"}])
def test_no_name_is_given_to_an_object_that_is_not_known(tmp_path, doubt):
    samples = labelled(tmp_path, "--object", "thing=cup,pen", **doubt)
    assert samples
    assert not [t for t, _, _ in samples if 1.1 < t < 2.5]


def test_contact_is_the_force_after_its_tare(tmp_path):
    samples = labelled(tmp_path, "--fact", "contact")
    assert {answer for t, answer, _ in samples if 2.1 < t < 3} == {"yes"}
    assert {answer for t, answer, _ in samples if not 2 < t < 3.1} == {"no"}


def test_a_second_arms_force_counts_too(tmp_path):
    """In this bag's episode the left force stays under 8 N, and the right passes 10 N."""
    flags = ("--config", SENSED_ROBOT, "--fact", "contact", "--contact-n", 9)
    assert label(SENSED_BAG, *flags, "--out", tmp_path / "set")["answers"]["yes"]


@pytest.mark.parametrize(("outcome", "last"), [("success", "yes"), ("failed: dropped", "no")])
def test_done_follows_the_outcome(tmp_path, outcome, last):
    first, final = labelled(tmp_path, "--fact", "done", outcome=outcome)
    assert (first[1], final[1]) == ("no", last)
    assert first[0] < 0.2
    assert final[0] > 3.8


def test_our_cells_block_is_between_the_fingers_when_the_label_says_so(tmp_path):
    collect_episode(tmp_path, 0, 0, color="blue")
    flags = ("--object", "color=blue,red", "--view", "wrist", "--scenes", 99)
    figures = label(tmp_path, *flags, "--out", tmp_path / "set")
    stored = json.loads((tmp_path / "set/set.json").read_text())
    assert (stored["views"], figures["episodes"]) == (["wrist"], 1)
    yes = [each for each in stored["samples"] if each["answer"] == "yes"]
    assert len(yes) > 5
    for sample in yes:
        red, _, blue = Image.open(tmp_path / "set" / sample["images"][0]).getpixel((48, 70))
        assert sample["values"]["color"] == "blue"
        assert blue > 3 * red


def test_a_bad_bag_is_skipped_and_a_users_folder_is_never_overwritten(tmp_path):
    (tmp_path / "cut.mcap").write_bytes(b"not a bag")
    write_grasp(tmp_path / "bag")
    words = (tmp_path, "--config", ROBOT, "--out", tmp_path / "set")
    assert list(label(*words)["skipped"]) == [str(tmp_path / "cut.mcap")]
    with pytest.raises(VlaRosError, match="exists already"):
        label(*words)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fact hold", "Did you mean 'held'"),
        ("--fact done", "No scene shows"),
        ("--fact contact --contact-n nan", "above 0"),
        ("--fact contact --object a=b,c", "only with --fact held"),
        ("--object thing=cup,Cup", "at least two names"),
        ("--view wirst", "Did you mean 'wrist'"),
    ],
)
def test_what_cannot_be_labelled_is_refused_and_leaves_nothing(tmp_path, flags, message):
    bag = write_grasp(tmp_path / "bag")
    with pytest.raises(VlaRosError, match=message):
        label(bag, "--config", ROBOT, "--out", tmp_path / "set", *flags.split())
    assert list(tmp_path.iterdir()) == [bag]


def test_names_are_whole_words_in_any_case():
    objects = Objects("thing", ["pen", "Tea  Cup", "c++ book"])
    asked = ("open the box", "the TEA CUP!", "a c++ book", "pick_up_pen", "pen, then tea cup")
    assert list(map(objects.named_in, asked)) == [None, "Tea Cup", "c++ book", "pen", None]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.floats(0.15, 0.85), st.floats(0, 0.8), st.floats(0.3, 10), st.floats(0, 0.6))
def test_no_gripper_however_late_or_slow_gets_a_wrong_label(width, late_s, speed, start):
    t = np.arange(80) / 10
    start = min(start, width - 0.1)
    closures = np.clip(start + speed * (t - 1 - late_s), start, width)
    answers = gripper_holds((t * 1e9).astype(int), closures, np.where(t < 1, start, 1.0))
    assert answers[-1] is True
    for answer, closure in zip(answers, closures, strict=True):
        assert answer in (None, closure >= width - 0.02)
