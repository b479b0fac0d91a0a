import numpy as np
import pytest

from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import load_config
from vla_ros.errors import RecordingError
from vla_ros.messages.inputs import timeline_inputs
from vla_ros.recordings.bags import find_bags, read_bag
from vla_ros.sim.robot import ARM_COMMAND, GRIPPER_COMMAND
from vla_ros.timeline import Timeline
from vla_ros.training.collect import collect_episode
from vla_ros.training.loader.samples import read_samples
from vla_ros.training.loader.settings import contract_for

from support.streams import assert_same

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


def test_training_sees_what_deployment_would_see(bags, samples):
    by_stamp = {sample.observation.stamp_ns: sample.observation for sample in samples}
    timeline = Timeline(CONTRACT, CONFIG)
    timeline.instruction, timeline.tares["force"] = (
        samples[0].observation.instruction,
        samples[0].observation.tare,
    )
    inputs, compared = timeline_inputs(timeline), 0
    for message in read_bag(bags[0], inputs):
        inputs[message.topic][message.type](message.deserialise(), message.time_ns)
        for snapshot in timeline.advance(message.time_ns):
            if snapshot.stamp_ns in by_stamp:
                assert_same(snapshot.observation(), by_stamp[snapshot.stamp_ns])
                compared += 1
    assert compared >= len(samples) // CONTRACT.decision_skip > 10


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
