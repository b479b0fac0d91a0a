"""MoveIt's planning scene and RViz's markers, with the real message packages and over DDS."""

import time

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, Vector3
from rclpy.serialization import deserialize_message, serialize_message

from vla_ros import names
from vla_ros.motion.supervisor import RefusedError
from vla_ros.nodes.motion.markers import Markers
from vla_ros.nodes.motion.planning_scene import PlanningSceneWatch

from support.cells import DryRun, cell, twins, wall

approx = pytest.approx


@pytest.fixture
def moveit():
    return pytest.importorskip("moveit_msgs.msg", reason="moveit_msgs is not installed")


@pytest.fixture
def node():
    context = rclpy.Context()
    context.init()
    node = rclpy.create_node("scene_test", context=context)
    executor = rclpy.executors.SingleThreadedExecutor(context=context)
    executor.add_node(node)

    def spin_until(done):
        deadline = time.monotonic() + 10
        while not done():
            assert time.monotonic() < deadline
            executor.spin_once(0.01)

    node.spin_until = spin_until
    yield node
    executor.shutdown()
    node.destroy_node()
    context.shutdown()


def at(x):
    return Pose(position=Point(x=float(x)))


def solid(name, x, kind=1, sizes=(0.1, 1.0, 1.0), frame="base", **more):
    """By default a box that the gantry's head touches at a = x - 0.1."""
    from moveit_msgs.msg import CollisionObject
    from shape_msgs.msg import SolidPrimitive

    primitives = [SolidPrimitive(type=kind, dimensions=sizes)] if kind else []
    made = CollisionObject(id=name, pose=at(x), primitives=primitives, **more)
    made.primitive_poses = [Pose()] * len(primitives)
    made.header.frame_id = frame
    return made


def scene(*objects, held=(), is_diff=False):
    from moveit_msgs.msg import PlanningScene

    message = PlanningScene(is_diff=is_diff)
    message.world.collision_objects = objects
    message.robot_state.attached_collision_objects, message.robot_state.is_diff = held, is_diff
    return message


def send(run, message):
    """Return the nearest pair at the origin, once the message has been through its wire format."""
    guard = run.supervisor.collisions
    guard.on_planning_scene(deserialize_message(serialize_message(message), type(message)))
    gap = guard.nearest([np.zeros(2)] * len(run.config.arms))
    return gap and (gap.moving, gap.other, approx(gap.distance_m, abs=0.003))


def test_each_kind_of_shape_stands_where_moveit_has_it(tmp_path, moveit):
    from shape_msgs.msg import Mesh, MeshTriangle, Plane

    run = DryRun(cell(tmp_path))
    corners = [Point(x=0.1, y=y, z=z) for y, z in ((-1.0, -1.0), (1.0, -1.0), (0.0, 1.0))]
    triangle = Mesh(vertices=corners, triangles=[MeshTriangle(vertex_indices=[0, 1, 2])])
    lying_cone = solid("it", 0.5, 4, (0.4, 0.1))
    lying_cone.pose.orientation = Quaternion(y=-(0.5**0.5), w=0.5**0.5)
    for thing, distance_m in (
        (solid("it", 0.5), 0.4),
        (solid("it", 0.5, 2, (0.2,)), 0.25),
        (solid("it", 0.5, 3, (1.0, 0.1)), 0.35),
        (lying_cone, 0.25),
        (solid("it", 0.5, None, meshes=[triangle], mesh_poses=[at(0.1)]), 0.65),
        (solid("it", 0.5, None, planes=[Plane(coef=[2.0, 0.0, 0.0, 0.4])]), 0.25),
    ):
        assert send(run, scene(thing)) == ("head", "it", distance_m)


def test_diffs_add_move_allow_and_remove(tmp_path, moveit):
    run, operations = DryRun(cell(tmp_path)), moveit.CollisionObject
    send(run, scene(solid("far", 0.9)))
    assert send(run, scene(solid("near", 0.5), is_diff=True)) == ("head", "near", 0.4)
    moved = solid("near", 0.3, None, operation=operations.MOVE)
    assert send(run, scene(moved, is_diff=True)) == ("head", "near", 0.2)
    allowed = scene(is_diff=True)
    allowed.allowed_collision_matrix.entry_names = ["head", "near"]
    rows = ([False, True], [True, False])
    entries = [moveit.AllowedCollisionEntry(enabled=row) for row in rows]
    allowed.allowed_collision_matrix.entry_values = entries
    assert send(run, allowed) == ("head", "far", 0.8)
    assert send(run, scene(solid("", 0, None, operation=operations.REMOVE), is_diff=True)) is None


def test_a_held_object_moves_with_the_arm(tmp_path, moveit):
    run = DryRun(twins(tmp_path))
    rod = solid("rod", 0.2, sizes=(0.2, 0.01, 0.01), frame="head")
    held = [moveit.AttachedCollisionObject(link_name="head", object=rod)]
    assert send(run, scene(held=held)) == ("rod", "head", 0.65)
    assert send(run, scene(solid("box", 0.45), is_diff=True)) == ("rod", "box", 0.1)
    assert send(run, scene(solid("box", 0.45)))[2] == 0.35


def test_an_object_that_is_attached_to_the_base_is_an_obstacle(tmp_path, moveit):
    run = DryRun(cell(tmp_path))
    stand = moveit.AttachedCollisionObject(link_name="base", object=solid("stand", 0.5))
    assert send(run, scene(held=[stand])) == ("head", "stand", 0.4)
    stand.touch_links = ["head"]
    assert send(run, scene(held=[stand])) is None


def test_an_object_that_is_attached_by_its_name_alone_is_not_dropped(tmp_path, moveit):
    run = DryRun(cell(tmp_path))
    send(run, scene(solid("box", 0.5)))
    held = moveit.AttachedCollisionObject(link_name="head", object=solid("box", 0, None, frame=""))
    send(run, scene(held=[held], is_diff=True))
    assert "'box' is attached without its shapes" in str(run.supervisor.collisions.problem())


def test_an_obstacle_that_appears_ahead_stops_the_arm(tmp_path, moveit):
    run = DryRun(cell(tmp_path))
    run.go([0.6, 0], 0.42)
    touches_at = run.path[-1][0] + 0.15
    send(run, scene(solid("box", touches_at + 0.1), is_diff=True))
    run.go([0.6, 0], 1.5)
    assert "within 20 mm of box" in run.state
    assert max(a for a, _ in run.path) <= touches_at - 0.02


def test_a_scene_that_cannot_be_placed_or_read_refuses_a_start(tmp_path, moveit):
    run = DryRun(cell(tmp_path), start=False)
    elsewhere = scene(solid("box", 0.5, frame="map"))
    for message, reason in (
        (elsewhere, "frame 'map'"),
        (scene(solid("box", 0, 1, ())), "malformed"),
    ):
        send(run, message)
        with pytest.raises(RefusedError, match=reason):
            run.supervisor.start(run.now)
    floating = elsewhere.robot_state.multi_dof_joint_state
    floating.header.frame_id, floating.transforms = "map", [Transform(translation=Vector3(x=0.1))]
    assert send(run, elsewhere) == ("head", "box", 0.3)
    run.supervisor.start(run.now)


@pytest.mark.live
def test_a_node_that_comes_late_asks_for_the_whole_scene(tmp_path, moveit, node):
    from moveit_msgs.srv import GetPlanningScene

    run = DryRun(cell(tmp_path), start=False)
    guard = run.supervisor.collisions
    publisher = node.create_publisher(moveit.PlanningScene, "monitored_planning_scene", 10)
    PlanningSceneWatch(node, run.config, guard)
    node.spin_until(guard.problem)
    answer = GetPlanningScene.Response(scene=scene(solid("old", 0.5)))
    node.create_service(GetPlanningScene, "get_planning_scene", lambda *_: answer)
    node.spin_until(lambda: not guard.problem())
    publisher.publish(scene(solid("new", 0.3), is_diff=True))
    node.spin_until(lambda: [part.name for part in guard.checker.obstacles] == ["old", "new"])


@pytest.mark.live
def test_changes_count_while_nobody_answers_for_the_whole_scene(tmp_path, moveit, node):
    run = DryRun(cell(tmp_path), start=False)
    guard = run.supervisor.collisions
    publisher = node.create_publisher(moveit.PlanningScene, "monitored_planning_scene", 10)
    PlanningSceneWatch(node, run.config, guard)
    publisher.publish(scene(solid("old", 0.5)))
    node.spin_until(lambda: guard.checker.obstacles and guard.scene_awaited)
    publisher.publish(scene(solid("new", 0.3), is_diff=True))
    node.spin_until(lambda: [part.name for part in guard.checker.obstacles] == ["old", "new"])


@pytest.mark.live
def test_rviz_gets_the_fence_the_obstacles_and_the_nearest_pair(tmp_path, node):
    messages = pytest.importorskip("visualization_msgs.msg", reason="it is not installed")
    box = {"arm.workspace_min_m": [-1, -1, -1], "arm.workspace_max_m": [0.5, 1, 1]}
    run = DryRun(cell(tmp_path, **wall(0.3), **box, **{"arm.tool_link": "head"}))
    Markers(node, run.config, run.supervisor)
    arrays = []
    node.create_subscription(messages.MarkerArray, names.MARKERS, arrays.append, 10)
    node.spin_until(lambda: len(arrays) > 1)
    _, fence, obstacle, line, label = arrays[0].markers
    assert (fence.header.frame_id, fence.pose.position.x, fence.scale.x) == ("base", -0.25, 1.5)
    assert (obstacle.type, obstacle.scale.x) == (messages.Marker.CUBE, 0.001)
    assert [point.x for point in line.points] == approx([0.05, 0.35])
    assert label.text == "head to wall: 300 mm"
    assert [marker.ns for marker in arrays[1].markers] == ["nearest", "nearest"]
