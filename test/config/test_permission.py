"""A real arm moves only if its config says so, and gives a fence or says that it has none."""

import pytest

from vla_ros.config import load_config
from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor.examination import Examination
from vla_ros.doctor.report import Environment, diagnose
from vla_ros.errors import ConfigError

from support.kept import FIRST, KEPT

ONE_ARM, TWO_ARMS = FIRST / "config/robot.yaml", KEPT / "version_2/config/robot.yaml"
FLOOR = {"arm.floor_m": 0.0, "arm.tool_link": "tool"}
NO_FENCE = {"arm.workspace": "none"}
LIVE = {"dry_run": False}


@pytest.mark.parametrize(
    ("file", "added", "lacking"),
    [
        (ONE_ARM, {}, {"under arm", "add 'dry_run: false'"}),
        (ONE_ARM, LIVE, {"under arm"}),
        (ONE_ARM, {"dry_run": True}, {"under arm", "set 'dry_run: false'"}),
        (ONE_ARM, FLOOR, {"add 'dry_run: false'"}),
        (ONE_ARM, NO_FENCE, {"add 'dry_run: false'"}),
        (TWO_ARMS, LIVE | NO_FENCE, {"under second_arm"}),
        ("ur5e_sim", {"sim": False}, {"add 'dry_run: false'"}),
    ],
)
def test_an_older_file_opens_as_a_dry_run_that_says_only_what_it_lacks(file, added, lacking):
    config = load_config(file, added)
    assert config.dry_run
    orders = ("under arm", "under second_arm", "add 'dry_run: false'", "set 'dry_run: false'")
    assert {order for order in orders if order in config.dry_run_notice} == lacking
    report = diagnose(Examination(config, None), Finding("model", "None."), Environment())
    assert [each.note for each in report.findings if each.cure == config.what_to_add] == [True]


@pytest.mark.parametrize(
    ("file", "added"),
    [
        (ONE_ARM, LIVE | FLOOR),
        (ONE_ARM, LIVE | NO_FENCE),
        (TWO_ARMS, LIVE | NO_FENCE | {"second_arm.workspace": "none"}),
        (ONE_ARM, {"sim": True}),
        ("ur5e", LIVE),
    ],
)
def test_with_both_said_or_in_a_simulation_the_arm_is_commanded(file, added):
    config = load_config(file, added)
    assert (config.dry_run, config.what_to_add) == (False, "")


def test_a_lock_step_simulation_is_a_dry_run_only_if_the_file_says_so():
    assert not load_config(ONE_ARM).for_lock_step().dry_run
    assert load_config(ONE_ARM, {"dry_run": True}).for_lock_step().dry_run


@pytest.mark.parametrize("word", [False, "off", "box", 0])
def test_no_other_word_says_that_there_is_no_fence(word):
    with pytest.raises(ConfigError, match=r"arm\.workspace: .*'none'"):
        load_config(ONE_ARM, {"arm.workspace": word})


def test_none_does_not_switch_off_a_fence_that_is_given():
    with pytest.raises(ConfigError, match="workspace is none, but there is a box or a floor"):
        load_config("ur5e", NO_FENCE)
