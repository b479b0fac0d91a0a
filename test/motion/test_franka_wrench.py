"""Franka's wrench has the reverse sign, and is exactly zero near a singularity. Needs no ROS."""

import json

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.config import load_config
from vla_ros.contract import SHIPPED_CHECKPOINTS, Contract, Force
from vla_ros.messages import standard
from vla_ros.messages.inputs import WRENCH
from vla_ros.training.loader.samples import read_samples
from vla_ros.training.loader.settings import Settings, contract_for
from vla_ros.training.loader.sources import find_sources

from support.bench import Bench
from support.examined import examine, sound, wrenches
from support.kept import FIRST
from support.recorded import FORCE_OFFSET, NOISE, ramp, write
from support.stand_in_drivers import FR3
from support.streams import MS, T0, make_config

BIAS = (30.0, 0, -45.0, 0, 0, 0)  # over the limit, so a zero would look like a collision


def config_with(**keys):
    return make_config(force={"topic": "/force", "max_force_n": 50, "max_torque_nm": 5, **keys})


def test_frankas_topic_is_known_without_the_keys_and_they_overrule_it():
    for force in (load_config("fr3").force, config_with(topic=f"/left{FR3.wrench}").force):
        assert (force.acts_on_robot, force.refuses_zero) == (False, True)
    overruled = config_with(topic=FR3.wrench, acts_on="robot", zero_is_invalid=False).force
    for force in (overruled, load_config("ur5e").force, load_config("ur5e_sim").force):
        assert (force.acts_on_robot, force.refuses_zero) == (True, False)


def forces(folder, sign, config, contract=None, recorded_tare=False):
    """Return the features of a growing push, as a driver with this sign and a bias reports it."""
    topics = ramp(force=lambda seconds: sign * 3 * max(seconds - 1, 0))
    if recorded_tare:
        topics["tare"] = [standard.wrench(FORCE_OFFSET, T0, "", [0, 0, 7, 0, 0, 0])]
    samples = read_samples(write(folder, topics), contract or contract_for(config), config)
    return np.array([sample.observation.force for sample in samples])


@pytest.mark.parametrize("recorded_tare", [False, True])
def test_a_policy_sees_one_push_alike_from_both_kinds_of_driver(tmp_path, recorded_tare):
    wrist = forces(tmp_path / "wrist", 1, config_with(), recorded_tare=recorded_tare)
    reverse = config_with(acts_on="environment")
    franka = forces(tmp_path / "franka", -1, reverse, recorded_tare=recorded_tare)
    assert wrist.max() > 5
    np.testing.assert_allclose(franka, wrist, atol=1e-5)


def test_a_checkpoint_that_states_no_sign_keeps_the_drivers(tmp_path):
    assert Contract.load(FIRST / "contract").force.acts_on is None
    config = config_with(acts_on="environment")
    contract = contract_for(config).model_copy(update={"force": Force()})
    assert forces(tmp_path / "bag", -1, config, contract).min() < -5


def test_the_shipped_checkpoints_state_their_sign():
    for folder in SHIPPED_CHECKPOINTS.iterdir():
        assert Contract.load(folder).force.acts_on == "robot"


def test_the_cache_tells_the_signs_apart(tmp_path):
    bag = write(tmp_path / "bag", ramp())
    configs = [config_with(), config_with(acts_on="environment"), config_with(zero_is_invalid=True)]
    assert len({find_sources([bag], each, Settings())[1][0].key for each in configs}) == 3


@pytest.mark.parametrize(("acts_on", "stated"), [("robot", "robot"), ("environment", None)])
def test_an_export_that_states_no_sign_has_the_drivers(acts_on, stated):
    config = load_config(FIRST / "config/robot.yaml", {"force.acts_on": acts_on})
    assert find_sources([FIRST / "exported"], config, Settings())[0].force.acts_on == stated


def test_an_export_of_a_reversed_wrench_states_its_sign(tmp_path):
    robot, out = tmp_path / "robot.yaml", tmp_path / "exported"
    config = config_with(acts_on="environment")
    parameters = config.model_dump(mode="json", exclude_defaults=True)
    robot.write_text(yaml.dump({"/**": {"ros__parameters": parameters}}))
    topics = ramp(force=lambda seconds: -3 * max(seconds - 1, 0))
    for key in ("lead", "side"):  # a video needs more than two rows
        topics[key] = [standard.rgb_image(m.topic, m.time_ns, "", NOISE[0]) for m in topics[key]]
    bag = write(tmp_path / "bag", topics)
    arguments = ["export", str(bag), "--config", str(robot), "--out", str(out)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    statistics = json.loads((out / "meta/stats.json").read_text())["observation.force"]
    assert max(statistics["max"]) > 5
    assert find_sources([out], config, Settings())[0].force.acts_on == "robot"


def publish(bench, wrench, seconds):
    """Give the bench its force through the reader that motion_node uses."""
    bench.wrench, read = None, bench.supervisor.inputs()["/force"][WRENCH]
    for _ in range(round(seconds / 0.002)):
        read(standard.wrench("", bench.now, "", wrench).data, bench.now)
        bench.run(0.002)


def test_zeros_hold_the_arm_at_once_and_are_no_collision():
    bench = Bench(start=False, config=config_with(zero_is_invalid=True))
    publish(bench, BIAS, 0.5)
    bench.supervisor.start(bench.now)
    bench.wrench = BIAS
    bench.start_moving()
    publish(bench, [0.0, -0.0, 0, 0, 0, 0], 0.03)
    assert bench.state.startswith("holding")
    assert "singularity" in bench.state
    publish(bench, BIAS, 0.1)
    assert "singularity" not in bench.state
    assert not bench.state.startswith("fault")


def test_a_simulator_without_noise_is_not_held():
    bench = Bench(start=False)
    publish(bench, [0.0] * 6, 0.5)
    bench.supervisor.start(bench.now)
    publish(bench, [0.0] * 6, 0.5)
    assert bench.state == "running"


@pytest.mark.parametrize("from_ms", [0, 2000])
def test_doctor_names_the_zeros(tmp_path, from_ms):
    def values(now):
        return [float(now < T0 + from_ms * MS) * (1 + now % 7), 0, 0, 0, 0, 0]

    config = config_with(zero_is_invalid=True)
    result = examine(tmp_path, sound() | {"force": wrenches(values)}, config=config)
    assert any("exactly zero" in finding.text for finding in result.findings)
