import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import load_config
from vla_ros.errors import RecordingError
from vla_ros.recordings.bag_folders import find_bags
from vla_ros.recordings.bags import read_bag
from vla_ros.sim.robot import ARM_COMMAND, GRIPPER_COMMAND
from vla_ros.training.collect import collect_episode
from vla_ros.training.loader.samples import read_samples
from vla_ros.training.loader.settings import contract_for

CONFIG = load_config()
CONTRACT = contract_for(CONFIG)


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    for episode in range(2):
        collect_episode(folder, 7, episode)
    return find_bags([folder])


@pytest.fixture(scope="module")
def samples(bags):
    return list(read_samples(bags[0], CONTRACT, CONFIG))


def test_a_sample_has_the_joints_and_force_that_the_bag_has_at_its_time(bags, samples):
    with AnyReader([bags[0]]) as reader:
        read = [(c.topic, reader.deserialize(data, c.msgtype)) for c, _, data in reader.messages()]

    def stream(topic, values):
        """Return each message's stamp, and its values."""
        own = [message for name, message in read if name == topic]
        stamps_ns = [m.header.stamp.sec * 10**9 + m.header.stamp.nanosec for m in own]
        return np.array(stamps_ns), np.array(list(map(values, own)))

    joints_ns, joints = stream(
        CONFIG.joint_states["arm"].topic,
        lambda m: [m.position[m.name.index(name)] for name in CONFIG.joints],
    )
    force_ns, force = stream(CONFIG.force.topic, lambda m: m.wrench.force.z)
    assert len(samples) > 20
    for seen in (sample.observation for sample in samples):
        state = [np.interp(0, joints_ns - seen.stamp_ns, joint) for joint in joints.T]
        np.testing.assert_allclose(seen.state[-1], state, atol=1e-9)
        ages_ns = seen.stamp_ns - force_ns
        window = force[(ages_ns >= 0) & (ages_ns < 5 * 66_666_667)] - seen.tare[2]  # five frames
        expected = [window.mean(), window.std(), window.min(), window.max(), window[-1]]
        np.testing.assert_allclose(seen.force[-1, :, 2], expected, atol=1e-5)


def test_a_step_is_the_last_of_the_rows_that_it_covers(bags, samples):
    arm = [m.deserialise().points[0].positions for m in read_bag(bags[0], [ARM_COMMAND])]
    grip = [m.deserialise().data for m in read_bag(bags[0], [GRIPPER_COMMAND])]
    rows, space = np.hstack([arm, grip]), ActionSpace(CONTRACT, CONFIG)
    for frame, sample in enumerate(samples):
        targets = space.to_chunk(sample.actions, sample.observation).positions[sample.valid]
        np.testing.assert_allclose(targets, rows[frame + 1 :: 2][: len(targets)], atol=1e-9)
    assert samples[0].valid.all()
    assert samples[-1].valid.tolist() == [True] + [False] * 7


def test_a_bag_without_a_topic_is_named_with_it(bags):
    config = load_config(overrides={"cameras.wrist.topic": "/wrist/image"})
    with pytest.raises(RecordingError, match=f"{bags[0].name}: no message on /wrist/image. Did"):
        list(read_samples(bags[0], CONTRACT, config))


def test_without_commands_the_later_joint_states_are_the_actions(bags, caplog):
    config = load_config(overrides={"arm.command_topic": "/elsewhere"})
    samples = list(read_samples(bags[0], CONTRACT, config))
    assert "no command on /elsewhere" in caplog.text
    now, later = samples[10], samples[10 + CONTRACT.action_skip]
    moved = later.observation.state[-1, :6] - now.observation.state[-1, :6]
    np.testing.assert_allclose(now.actions[0, :6], moved, atol=2e-3)
    assert np.abs(moved).max() > 0.02
