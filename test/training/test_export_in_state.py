"""`vla-ros export --in-state`: a policy is given live just the rows that it was trained on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from vla_ros.config import Sampling, load_config
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.features import features_of
from vla_ros.recordings.bag_folders import find_bags
from vla_ros.recordings.datasets import open_dataset
from vla_ros.training.export import export
from vla_ros.training.loader.samples import read_moments, samples_of, using_bag

from support.lerobot_files import trained_on, write_description
from support.lerobot_settings import settled

TWO_ARMS = Path(__file__).parents[1] / "kept/version_2"
CONFIG = load_config(str(TWO_ARMS / "config/robot.yaml")).model_copy(
    update={"sampling": Sampling()}
)
STATE = "observation.state"


def exported(folder, *in_state):
    export(find_bags([TWO_ARMS / "recorded"]), CONFIG, folder, in_state=in_state)
    features = json.loads((folder / "meta/info.json").read_text())["features"]
    return features, parquet.read_table(next(folder.glob("data/*/*.parquet"))).to_pydict()


def trained(folder, dataset):
    """Describe a SmolVLA as lerobot-train would, with each observation of the dataset an input."""
    features, stats = (
        json.loads((dataset / f"meta/{n}.json").read_text()) for n in ("info", "stats")
    )
    inputs = dict.fromkeys(("observation.images.scene", "observation.images.wrist"))
    for key, feature in features["features"].items():
        if key.startswith("observation."):
            is_image = "images" in key
            inputs[key] = (
                ("VISUAL", (3, *feature["shape"][:2])) if is_image else ("STATE", feature["shape"])
            )
    arrays = {key: {name: np.float32(v) for name, v in own.items()} for key, own in stats.items()}
    trained_on(
        write_description(folder, "smolvla", stats=arrays, inputs=inputs, chunk_size=2), dataset
    )
    return folder


@pytest.mark.parametrize(
    "in_state", [["force"], ["pad:last,mean", "second_force", "force:last"], ["pad"]]
)
def test_a_policy_is_given_live_the_rows_that_it_was_trained_on(tmp_path, in_state):
    _, rows = exported(tmp_path / "data", *in_state)
    folder = trained(tmp_path / "policy", tmp_path / "data")
    settings = settled(folder)
    contract = CONFIG.bind(settings.contract)
    assert {each.name for each in contract.all_sensors} == {word.split(":")[0] for word in in_state}
    with using_bag(find_bags([TWO_ARMS / "recorded"])[0], CONFIG, print) as (bag, robot):
        samples = list(samples_of(read_moments(bag, contract, robot), contract, robot))
    live = [features_of(each.observation, contract, settings)[STATE][0] for each in samples]
    assert len(live) > 5
    np.testing.assert_array_equal(np.float32(live), np.float32(rows[STATE][: len(live)]))

    shutil.copy(tmp_path / "data/meta/contract.json", folder)
    shutil.rmtree(tmp_path / "data")
    moved = settled(folder)
    assert (moved.contract.all_sensors, moved.state) == (contract.all_sensors, settings.state)


def test_the_state_ends_in_the_values_of_a_plain_export_and_is_read_back_apart(tmp_path):
    plain_features, plain = exported(tmp_path / "plain")
    features, rows = exported(tmp_path / "data", "pad:last", "force")
    assert [key for key in features if "force" in key or "sensors" in key] == []
    force, pad = np.array(plain["observation.force"]), np.array(plain["observation.sensors.pad"])
    np.testing.assert_array_equal(rows[STATE], np.hstack([plain[STATE], force[:, :6], pad[:, -3:]]))
    names = [
        plain_features[key]["names"]
        for key in (STATE, "observation.force", "observation.sensors.pad")
    ]
    assert features[STATE]["names"] == names[0] + names[1][:6] + names[2][-3:]
    usual = settled(trained(tmp_path / "policy", tmp_path / "data")).contract.statistics[
        "sensors.pad"
    ]
    np.testing.assert_allclose(usual.mean, pad[:, -3:].mean(axis=0), rtol=1e-6)

    table = open_dataset(tmp_path / "data")
    (episode,), (sensor,) = table.episodes, table.sensors
    assert (list(table.state_names), table.force_features) == (names[0], ("mean",))
    assert table.contract
    np.testing.assert_array_equal(episode.state, plain[STATE])
    np.testing.assert_array_equal(episode.force[:, 0], force[:, :6])
    np.testing.assert_array_equal(episode.readings(sensor)[:, 0], pad[:, -3:])


@pytest.mark.parametrize(
    ("in_state", "message"),
    [
        (["froce"], "no such sensor. Did you mean 'force'"),
        (["force:max"], "no feature 'max'"),
        (["force", "force:last"], "twice"),
    ],
)
def test_a_wrong_choice_is_refused(tmp_path, in_state, message):
    with pytest.raises(ConfigError, match=message):
        exported(tmp_path / "data", *in_state)
    assert not list(tmp_path.iterdir())


def test_a_state_too_wide_for_pretrained_models_is_reported(tmp_path, caplog):
    exported(tmp_path / "data", "force:mean,deviation,minimum,maximum,last")
    assert "The state has 33 values" in caplog.text
