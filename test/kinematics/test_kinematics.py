import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vla_ros.config import load_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.errors import ConfigError
from vla_ros.kinematics.chain import Chain
from vla_ros.kinematics.inverse_kinematics import Solver
from vla_ros.kinematics.pose import Pose

from support.arms import READY, tcp_pose, vectors

ARM = load_config().arm
URDF = read_urdf(ARM.urdf)
SO101 = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
ROBOTS = {
    "ur5e": (ARM.joints, "tool0", READY),
    "panda": (
        tuple(f"panda_joint{n}" for n in range(1, 8)),
        "panda_link8",
        [0, -0.4, 0, -2.2, 0, 1.8, 0.8],
    ),
    "so101_new_calib": (SO101, "gripper_frame_link", [0, -0.3, 0.4, 0.8, 0]),
}


def make_chain(urdf=URDF, **changes):
    arm = ARM.model_copy(update=changes)
    return Chain(urdf, arm, arm.joints)


CHAIN = make_chain()


def moved(pose, twist):
    turn = Rotation.from_rotvec(twist[3:]).as_matrix()
    return Pose(pose.position_m + twist[:3], turn @ pose.rotation)


def assert_same_pose(pose, position_m, rotation, tolerance=1e-9):
    np.testing.assert_allclose(pose.position_m, position_m, atol=tolerance)
    np.testing.assert_allclose(pose.rotation, rotation, atol=tolerance)


@given(vectors(6, 3.1))
def test_the_shipped_urdf_is_the_simulated_arm(joints):
    assert_same_pose(CHAIN.pose(joints), *tcp_pose(joints))


@given(vectors(6, 3.1))
def test_the_shipped_urdf_agrees_with_universal_robots(recordings, joints):
    theirs = make_chain((recordings / "robots/ur5e.urdf").read_text(), tool_link="tool0")
    pose = theirs.pose(joints)
    assert_same_pose(
        make_chain(tool_link="tool0").pose(joints), pose.position_m, pose.rotation, 1e-6
    )


def test_poses_and_solutions_are_in_the_base_links_frame(recordings):
    urdf = (recordings / "robots/ur5e.urdf").read_text()
    plain, turned = (make_chain(urdf, tool_link="tool0", base_link=b) for b in ("", "base"))
    half_turn, pose = np.diag([-1, -1, 1]), plain.pose(READY)
    assert_same_pose(turned.pose(READY), half_turn @ pose.position_m, half_turn @ pose.rotation)
    solution = Solver(turned).solve(turned.pose(READY + 0.2), READY)
    np.testing.assert_allclose(solution.joints, READY + 0.2, atol=1e-4)


@pytest.mark.parametrize("robot", ROBOTS)
def test_real_robots_reach_the_poses_that_mujoco_computes(recordings, robot):
    joints, tool, ready = ROBOTS[robot]
    urdf = (recordings / f"robots/{robot}.urdf").read_text()
    limits = {"min_position": (-7.0,), "max_position": (7.0,)}
    chain = make_chain(urdf, joints=joints, tool_link=tool, base_link="", **limits)
    spec = mujoco.MjSpec.from_string(urdf)
    for item in (*spec.geoms, *spec.meshes):
        spec.delete(item)
    spec.compiler.fusestatic = False
    spec.compiler.boundmass = spec.compiler.boundinertia = 1
    model = spec.compile()
    data = mujoco.MjData(model)

    def oracle(positions):
        for name, position in zip(joints, positions, strict=True):
            data.joint(name).qpos[:] = position
        mujoco.mj_kinematics(model, data)
        return data.body(tool).xpos.copy(), data.body(tool).xmat.reshape(3, 3).copy()

    for offset in np.random.default_rng(0).uniform(-0.4, 0.4, (30, len(joints))):
        target = Pose(*oracle(ready + offset))
        solution = Solver(chain).solve(target, np.array(ready, float))
        assert_same_pose(target, *oracle(solution.joints), 1e-4)
        assert ((chain.low <= solution.joints) & (solution.joints <= chain.high)).all()


def test_limits_are_the_tighter_of_the_urdfs_and_the_configs():
    chain = make_chain(min_position=(-9.0,), max_position=(2.0,))
    assert chain.low.tolist() == [-6.2832, -6.2832, -3.1416, -6.2832, -6.2832, -6.2832]
    assert chain.high.tolist() == [2.0] * 6
    solution = Solver(chain).solve(chain.pose(READY + np.eye(6)[2] * 0.4), READY)
    assert solution.joints[2] == pytest.approx(2.0)
    assert solution.miss_m > 0.01


def test_a_continuous_joint_turns_past_a_full_circle():
    urdf = URDF.replace('"wrist_3_joint" type="revolute"', '"wrist_3_joint" type="continuous"')
    chain = make_chain(urdf, min_position=(-20.0,), max_position=(20.0,))
    seed, goal = READY + np.eye(6)[5] * 9.5, READY + np.eye(6)[5] * 10
    solution = Solver(chain).solve(Pose(*tcp_pose(goal)), seed)
    np.testing.assert_allclose(solution.joints, goal, atol=1e-4)


def test_a_joint_that_is_not_the_arms_stays_at_zero():
    limits = {"min_position": (-7.0,), "max_position": (7.0,)}
    chain = make_chain(joints=ARM.joints[:0:-1], **limits)
    assert_same_pose(chain.pose(READY[:0:-1]), *tcp_pose([0, *READY[1:]]))


@pytest.mark.parametrize("kind", ["revolute", "continuous", "prismatic"])
@pytest.mark.parametrize(
    ("joints", "base"),
    [(ARM.joints, ""), (ARM.joints[:0:-1], "base_link"), (ARM.joints[1:], "shoulder")],
)
def test_the_origins_along_a_path_are_pinocchios(kind, joints, base):
    urdf = URDF.replace('"elbow_joint" type="revolute"', f'"elbow_joint" type="{kind}"')
    limits = {"min_position": (-7.0,), "max_position": (7.0,)}
    chain = make_chain(urdf, joints=joints, base_link=base, **limits)
    path = np.random.default_rng(0).uniform(-3, 3, (20, len(joints)))
    for positions, origins in zip(path, chain.origins(path), strict=True):
        tool = chain.pose(positions).position_m
        forearm = [(chain._from_root * place).translation for place in chain._data.oMi]
        expected = [*forearm[4 if base == "shoulder" else 3 : 7], tool]  # the 7th is a finger
        np.testing.assert_allclose(origins, expected, atol=1e-12)


@given(vectors(6, 0.4), vectors(3, 0.03), vectors(3, 0.2))
def test_an_ordinary_step_is_solved_exactly(offset, shift, turn):
    seed = READY + offset
    target = moved(Pose(*tcp_pose(seed)), np.concatenate([shift, turn]))
    assert_same_pose(target, *tcp_pose(Solver(CHAIN).solve(target, seed).joints), 1e-5)


@given(
    joint=st.sampled_from([2, 4]),
    angle=st.sampled_from([0, 1e-5, 0.01, -0.01, 0.05, -0.05, 0.2]),
    offset=vectors(6, 0.4),
    twist=vectors(6, 0.002),
)
def test_a_small_move_at_a_singularity_is_small_in_the_joints(joint, angle, offset, twist):
    seed = READY + offset
    seed[joint] = angle
    solution = Solver(CHAIN).solve(moved(CHAIN.pose(seed), twist), seed)
    assert np.abs(solution.joints - seed).max() < 0.06
    assert solution.miss_m < 0.004
    assert solution.miss_rad < 0.01


@given(st.sampled_from([2, 4]), st.sampled_from([-1, 1]), vectors(6, 0.3), vectors(6, 0.02))
def test_pushing_on_and_on_never_changes_the_branch(joint, side, offset, twist):
    joints = READY + offset
    joints[joint] = side * 0.1
    branch = np.sign(np.sin(joints[[2, 4]]))
    for _ in range(6):
        joints = Solver(CHAIN).solve(moved(CHAIN.pose(joints), twist), joints).joints
        assert (np.sign(np.sin(joints[[2, 4]])) == branch).all()


def test_elbow_and_wrist_do_not_flip_together():
    rng = np.random.default_rng(0)
    for _ in range(100):
        seed = rng.uniform(-3, 3, 6)
        seed[[2, 4]] = rng.uniform(0.03, 0.08, 2)
        target = moved(CHAIN.pose(seed), rng.uniform(-0.1, 0.1, 6))
        if np.linalg.norm(CHAIN.jacobian(seed), -2) > 0.002:
            assert (Solver(CHAIN).solve(target, seed).joints[[2, 4]] > 0).all()


def test_an_arm_that_was_stretched_comes_back_on_its_branch():
    solver, joints = Solver(CHAIN), READY
    start = CHAIN.pose(READY)
    outward = np.linspace(0, 0.6, 61)
    elbows = []
    for distance_m in (*outward, *outward[::-1]):
        joints = solver.solve(moved(start, np.eye(6)[0] * distance_m), joints).joints
        elbows.append(joints[2])
    assert 0 < min(elbows) < 0.1
    np.testing.assert_allclose(joints, READY, atol=1e-4)


@pytest.mark.parametrize(
    ("urdf", "changes", "message"),
    [
        ("not XML", {}, "not a valid URDF"),
        (URDF.replace("</robot>", "<xacro:hand/></robot>"), {}, "xacro FILE"),
        (URDF, {"tool_link": "tool_0"}, "arm.tool_link is 'tool_0'.*Did you mean 'tool0'"),
        (URDF, {"tool_link": ""}, "arm.tool_link must name.*tcp"),
        (URDF, {"base_link": "baselink"}, "arm.base_link.*Did you mean 'base_link'"),
        (URDF, {"joints": ("elbow",)}, "'elbow'.*Did you mean 'elbow_joint'"),
        (URDF, {"tool_link": "wrist_2"}, "'wrist_3_joint', but the chain"),
        (URDF, {"base_link": "shoulder"}, "'shoulder_pan_joint', but the chain"),
        (URDF, {"min_position": (4.0,), "max_position": (5.0,)}, "elbow_joint.*must overlap"),
    ],
    ids=lambda value: "urdf" if "<" in value else None,
)
def test_a_description_that_does_not_fit_is_refused(urdf, changes, message):
    with pytest.raises(ConfigError, match=message):
        make_chain(urdf, **changes)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("", "Set arm.urdf"),
        ("absent.urdf", "Cannot read arm.urdf, absent.urdf"),
        ("package://ur_description/ur.urdf", "no sourced workspace has"),
    ],
)
def test_a_description_that_cannot_be_found_is_refused(path, message):
    with pytest.raises(ConfigError, match=message):
        read_urdf(path)


def test_a_path_may_begin_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "arm.urdf").write_text(URDF)
    assert read_urdf("~/arm.urdf") == URDF
