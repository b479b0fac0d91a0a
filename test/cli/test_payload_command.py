"""`vla-ros payload` on bags of MuJoCo's arm."""

import json

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.errors import VlaRosError

from support.weighed_arm import BIAS, CENTER_M, DOWN, SURVEY, Tool, WeighedArm, config_file, record


def payload(folder, tool, with_urdf=True, seconds_each=0.9, **motion):
    bag = record(folder / "bag", tool, seconds_each=seconds_each, **motion)
    config = config_file(folder, with_urdf=with_urdf)
    arguments = ["payload", str(bag), "--config", str(config), "--json"]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def test_mass_centre_and_bias_are_found_in_spite_of_a_knock(tmp_path):
    fit = payload(tmp_path, Tool(0.5), seconds_each=1.5, contact=lambda at: 20 * (1.0 < at < 1.2))
    assert fit["mass_kg"] == pytest.approx(0.5, rel=0.03)
    assert fit["center_m"] == pytest.approx(CENTER_M, abs=0.003)
    assert fit["bias"] == pytest.approx(BIAS, abs=0.3)
    assert fit["residual_n"] < 0.3
    assert fit["contact_share"] > 0.02
    assert fit["payload"].keys() == {"mass_kg", "center_m", "frame"}


def test_the_printed_lines_serve_a_turned_and_reversed_sensor_on_a_tilted_base(tmp_path):
    tool = Tool(3.0, "ft_sensor", rpy=(0.5, -1.0, 2.0), base_rpy=(0.4, 0.3, 0), sign=-1)
    fit = payload(tmp_path, tool)
    assert fit["mass_kg"] == pytest.approx(3.0, rel=0.03)
    lines = yaml.safe_load(fit["config_lines"])["force"]["payload"]
    arm = WeighedArm(tool, config_file(tmp_path, lines))
    arm.go(DOWN + np.array([0, 0, 0, 1, -1, 1]), speed=1.5)
    assert 36 < arm.press(-arm.weight_change(), rate_n_s=200) < 44


def test_a_driver_that_compensates_leaves_no_mass(tmp_path):
    assert payload(tmp_path, Tool(1.0, compensated=True))["payload"] == {"mass_kg": 0.0}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"offsets": [[1.0, 0, 0, 0, 0, 1.0]]}, "too alike to tell the tool's weight"),
        ({"offsets": SURVEY[:1] / 2}, "too alike to tell where the tool's centre"),
        ({"offsets": SURVEY[:1], "with_urdf": False}, "without the arm's URDF"),
        ({"contact": lambda seconds: 30 * np.sin(9 * seconds)}, "No rigid tool"),
    ],
)
def test_a_bag_that_cannot_tell_is_refused(settings, message, tmp_path):
    with pytest.raises(VlaRosError, match=message):
        payload(tmp_path, Tool(), **settings)
