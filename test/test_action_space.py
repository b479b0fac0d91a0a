from dataclasses import replace

import numpy as np
import pytest

from vla_ros.contract import Action, Gripper
from vla_ros.errors import CheckpointError
from vla_ros.motion.action_space import ActionSpace
from vla_ros.policies.policy import blank_observation

from support.streams import PERIOD, make_config, make_contract


def prepare(space):
    gripper = Gripper(open=-1, closed=1)
    action = Action(space=space, joints=("b", "a"), gripper=gripper, chunk_length=2)
    contract = make_contract(action=action, action_skip=3)
    observation = replace(blank_observation(contract), state=np.array([[0, 0]] * 3 + [[10.0, 20]]))
    return ActionSpace(contract, make_config()), observation


@pytest.mark.parametrize(
    ("space", "arm"), [("joint_absolute", [[2, 1], [4, 3]]), ("joint_delta", [[12, 21], [14, 23]])]
)
def test_actions_become_targets_by_name_with_the_robots_gripper_polarity(space, arm):
    space, observation = prepare(space)
    actions = np.array([[1.0, 2, -1], [3, 4, 1]])
    chunk = space.to_chunk(actions, observation)
    assert chunk.columns(("a", "b")).tolist() == arm
    assert chunk.columns(("g",)).tolist() == [[0.08], [0.0]]
    assert chunk.times_ns.tolist() == [3 * PERIOD, 6 * PERIOD]
    np.testing.assert_allclose(space.to_actions(chunk.positions, observation), actions)


def test_actions_of_the_wrong_shape_are_refused():
    space, observation = prepare("joint_delta")
    with pytest.raises(CheckpointError, match=r"shape \(1, 3\).*\(2, 3\)"):
        space.to_chunk(np.zeros((1, 3)), observation)
