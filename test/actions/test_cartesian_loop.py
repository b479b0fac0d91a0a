import numpy as np
import pytest

from vla_ros.config import load_config
from vla_ros.evaluation.simulated.lockstep import LockStep
from vla_ros.policies import Policy
from vla_ros.policies.presets import PRESETS
from vla_ros.sim.scene import evaluation_scene

from support.cartesian_expert import CartesianExpert


@pytest.mark.parametrize("style", ["bridge", "libero"])
@pytest.mark.parametrize("episode", [0, 1])
def test_the_scripted_expert_picks_through_a_presets_actions(style, episode):
    expert = CartesianExpert(style, PRESETS[style].contract, load_config(), episode)
    outcome = expert.play()
    assert (outcome.result, outcome.rejected) == ("success", 0)
    # The gripper forgives a wrong rotation, so success alone would not show one.
    assert (np.max(expert.misses, axis=0) < [0.005, 0.02]).all()
    cell = expert.loop.robot.cell
    x, y, _ = cell.data.site("tcp").xmat[::3]
    assert np.arctan2(y, x) == pytest.approx(cell.scene.blocks[0, 2], abs=0.01)


class Reacher(Policy):
    """Asks for a step of `forward` along x, and keeps the state that it was shown."""

    contract = PRESETS["libero"].contract
    unclipped = contract.action.model_copy(update={"scale": 0.05, "clip": None})
    contract = contract.model_copy(update={"action": unclipped, "base_position_m": None})
    forward = 0.0

    def predict(self, observation):
        self.state = observation.state
        return np.tile([self.forward, 0, 0, 0, 0, 0, 1], (self.contract.action.chunk_length, 1))


def run(loop, seconds):
    end_ns = loop.robot.now_ns + seconds * 1e9
    while loop.robot.now_ns < end_ns:
        loop.tick()


def test_an_unreachable_target_holds_the_arm_until_a_reachable_one_comes():
    policy = Reacher()
    loop = LockStep(policy, load_config(overrides={"instruction": "go"}), evaluation_scene(0, 0))
    run(loop, 0.5)
    loop.supervisor.start(loop.robot.now_ns)
    start_m = loop.robot.cell.tool_m
    np.testing.assert_allclose(policy.state[0], [*start_m, np.pi, 0, 0, 0.04, -0.04], atol=0.002)

    policy.forward = 40.0
    run(loop, 1)
    assert str(loop.supervisor.status()).startswith("holding: step 1 of 8")
    assert "unreachable" in loop.supervisor.status().reason
    np.testing.assert_allclose(loop.robot.cell.tool_m, start_m, atol=1e-4)

    policy.forward = 0.1
    run(loop, 1)
    assert loop.supervisor.state == "running"
    assert loop.robot.cell.tool_m[0] > start_m[0] + 0.03
