"""ROS's rule: a relative topic gets the namespace, and an absolute one stays as it is."""

import pytest

from vla_ros.config import load_config, load_platform
from vla_ros.errors import ConfigError
from vla_ros.launching.isolation import checked_namespace
from vla_ros.names import absolute
from vla_ros.parameter_file import shipped_configs
from vla_ros.schema import differences


@pytest.mark.parametrize(
    ("topic", "namespace", "full"),
    [
        ("vla/state", "/", "/vla/state"),
        ("vla/state", "left", "/left/vla/state"),
        ("vla/state", "/cell/left/", "/cell/left/vla/state"),
        ("/joint_states", "/left", "/joint_states"),
    ],
)
def test_full_names(topic, namespace, full):
    assert absolute(topic, namespace) == full


@pytest.mark.parametrize(("text", "full"), [("", "/"), ("/", "/"), ("a", "/a"), ("/a/b/", "/a/b")])
def test_a_namespace_may_be_written_loosely(text, full):
    assert checked_namespace(text) == full


@pytest.mark.parametrize("text", ["1st", "a b", "a//b", "//", "~", "a-b", "ä", "a\n", "a" * 200])
def test_what_ros_would_refuse_is_no_namespace(text):
    with pytest.raises(ConfigError, match="not a ROS namespace"):
        checked_namespace(text)


@pytest.mark.parametrize("name", sorted(shipped_configs()))
def test_every_topic_of_a_shipped_config_gets_the_namespace(name):
    root, left = (load_platform(name, {}, namespace).model_dump() for namespace in ("/", "/left"))
    moved = {key: (before, after) for key, before, after in differences(root, left)}
    assert all(after == f"/left{before}" for before, after in moved.values())
    everything = (key for key, value, _ in differences(root, _blank(root)) if value)
    assert moved.keys() == {key for key in everything if key.endswith(("topic", "action"))}


def _blank(tree):
    return {key: _blank(value) for key, value in tree.items()} if isinstance(tree, dict) else None


def test_an_absolute_topic_stays_and_an_option_is_no_topic():
    shared = {"cameras.scene.topic": "/overhead/image_raw", "options.action": "delta"}
    config = load_config("ur5e", shared, "left")
    assert config.cameras["scene"].topic == "/overhead/image_raw"
    assert config.gripper.action == "/left/robotiq_gripper_controller/gripper_cmd"
    assert config.options == {"action": "delta"}


def test_two_spellings_of_one_topic_are_one_topic():
    with pytest.raises(ConfigError, match="/left/wrist/image_raw is given to two inputs"):
        load_config("ur5e_sim", {"cameras.scene.topic": "/left/wrist/image_raw"}, "/left")


@pytest.mark.parametrize("topic", ["/arm/joint_trajectory", "/leftover/joint_trajectory"])
def test_a_simulation_may_not_reach_out_of_its_namespace(topic):
    with pytest.raises(ConfigError, match=f"arm.command_topic: {topic}\nRemove the leading /"):
        load_config("ur5e_sim", {"arm.command_topic": topic}, "/left")
