"""Follows MoveIt's planning scene: moveit_msgs/PlanningScene messages to shapes.

It reads only the messages' fields, so it needs no ROS package.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vla_ros.arrays import Array
from vla_ros.errors import MessageError
from vla_ros.kinematics.collisions import shapes
from vla_ros.kinematics.collisions.shapes import Shape
from vla_ros.kinematics.pinocchio_import import pinocchio

# CollisionObject's operations, and SolidPrimitive's types.
_ADD, _REMOVE, _APPEND, _MOVE = range(4)
_BOX, _SPHERE, _CYLINDER, _CONE, _PRISM = range(1, 6)
# A plane is a sheet that no robot reaches round.
_SHEET_M = (40.0, 40.0, 1e-4)


@dataclass(frozen=True, eq=False)
class SceneObject:
    """An obstacle or, if `link` names one, something that a link holds.

    Attributes:
        shapes: In the object's own frame.
        pose: (4, 4): that frame's, in `frame`.
        touch_links: What a held object may touch, besides its link.
    """

    name: str
    shapes: tuple[Shape, ...]
    pose: Array
    frame: str
    link: str = ""
    touch_links: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Scene:
    """Each message gives a new one. An object that has not changed stays the same object.

    Attributes:
        entries: The allowed collision matrix: for a pair of names, whether they may touch.
        defaults: The same for a name and anything that it has no entry with.
        root: The planning frame, and the (4, 4) pose of the URDF's root in it, flat. Only for a
            robot that a floating or planar joint places.
        has_octomap: Whether there is one. It is not checked.
    """

    objects: dict[str, SceneObject] = field(default_factory=dict)
    entries: dict[frozenset[str], bool] = field(default_factory=dict)
    defaults: dict[str, bool] = field(default_factory=dict)
    root: tuple[str, tuple[float, ...]] | None = None
    has_octomap: bool = False

    def allows(self, one: str, other: str) -> bool:
        """Whether MoveIt lets two links or objects touch."""
        defaults = [self.defaults[name] for name in (one, other) if name in self.defaults]
        return self.entries.get(frozenset((one, other)), bool(defaults) and all(defaults))

    def after(self, message: Any) -> "Scene":
        """Return the scene after a message, which may be a diff. Raises MessageError."""
        old, state = self if message.is_diff else Scene(), message.robot_state
        objects = dict(old.objects)
        if not state.is_diff and len(state.joint_state.name):  # it lists all that is held
            objects = {name: each for name, each in objects.items() if not each.link}
        try:
            for held in state.attached_collision_objects:
                _attach(objects, held)
            for each in message.world.collision_objects:
                _change(objects, each)
        except (ValueError, RuntimeError) as error:
            raise MessageError(str(error)) from error
        octomap = message.world.octomap.octomap
        scene = replace(old, objects=objects, root=_root(state) or old.root)
        if octomap.id:
            scene = replace(scene, has_octomap=len(octomap.data) > 0)
        matrix = message.allowed_collision_matrix
        if not len(matrix.entry_names) and not len(matrix.default_entry_names):
            return scene
        entries = {
            frozenset((one, other)): bool(enabled)
            for one, row in zip(matrix.entry_names, matrix.entry_values, strict=False)
            for other, enabled in zip(matrix.entry_names, row.enabled, strict=False)
        }
        values = map(bool, matrix.default_entry_values)
        defaults = dict(zip(matrix.default_entry_names, values, strict=False))
        return replace(scene, entries=entries, defaults=defaults)


def _change(objects: dict[str, SceneObject], message: Any) -> None:
    name, operation, old = message.id, _operation(message), objects.get(message.id)
    if operation == _REMOVE:
        for each in [
            each for each in objects.values() if name in ("", each.name) and not each.link
        ]:
            del objects[each.name]
    elif operation != _MOVE:
        objects[name] = _object(message, old if operation == _APPEND else None)
    elif old is None or len(message.primitive_poses) or len(message.mesh_poses):
        raise ValueError(f"'{name}' is moved, but is unknown, or its shapes move one by one")
    else:
        objects[name] = replace(old, pose=_pose(message.pose), frame=_frame(message))


def _attach(objects: dict[str, SceneObject], held: Any) -> None:
    name, link, operation = held.object.id, held.link_name, _operation(held.object)
    if operation == _REMOVE:  # move_group then lists it among the world's objects
        for each in [each for each in objects.values() if each.link]:
            if each.name == name or (not name and link in ("", each.link)):
                del objects[each.name]
    else:
        new = _object(held.object, objects.get(name) if operation == _APPEND else None)
        if not new.shapes and name in objects and objects[name].shapes:
            raise ValueError(f"'{name}' is attached without its shapes")
        touch_links = frozenset(held.touch_links)
        objects[name] = replace(new, frame=new.frame or link, link=link, touch_links=touch_links)


def _object(message: Any, old: SceneObject | None) -> SceneObject:
    name, frame = message.id, _frame(message)
    try:
        pose, own = _pose(message.pose), [*_shapes(message)]
    except (ValueError, IndexError) as error:
        raise ValueError(f"'{name}' is malformed: {error}") from error
    if old is not None and old.frame != frame:
        raise ValueError(f"'{name}' is in {old.frame}, and a shape is added to it in {frame}")
    if old is not None:
        own += [shape.moved(np.linalg.inv(pose) @ old.pose) for shape in old.shapes]
    return SceneObject(name, tuple(own), pose, frame)


def _frame(message: Any) -> str:
    return str(message.header.frame_id).removeprefix("/")


def _shapes(message: Any) -> Iterator[Shape]:
    kinds = (
        (_primitive, message.primitives, message.primitive_poses),
        (_mesh, message.meshes, message.mesh_poses),
        (_plane, message.planes, message.plane_poses),
    )
    for make, forms, poses in kinds:
        for index, form in enumerate(forms):
            yield make(form).moved(_pose(poses[index]) if index < len(poses) else np.eye(4))


def _primitive(solid: Any) -> Shape:
    sizes = [float(size) for size in solid.dimensions]
    if not all(0 <= size < np.inf for size in sizes):
        raise ValueError(f"its dimensions are {sizes}")
    if solid.type == _BOX:
        return shapes.box((sizes[0], sizes[1], sizes[2]))
    if solid.type == _SPHERE:
        return shapes.sphere(sizes[0])
    if solid.type == _CYLINDER:
        return shapes.cylinder(radius_m=sizes[1], length_m=sizes[0])
    if solid.type == _CONE:
        rims = shapes.cylinder(radius_m=sizes[1], length_m=sizes[0]).outline()
        return shapes.hull(rims * np.where(rims[:, 2:] > 0, [0, 0, 1], 1))
    if solid.type == _PRISM:
        corners = [(p.x, p.y, end * sizes[0] / 2) for p in solid.polygon.points for end in (-1, 1)]
        return shapes.hull(_finite(corners))
    raise ValueError(f"it has a primitive of the unknown type {solid.type}")


def _mesh(mesh: Any) -> Shape:
    vertices = _finite([(point.x, point.y, point.z) for point in mesh.vertices])
    faces = np.array([each.vertex_indices for each in mesh.triangles], np.int64)
    if not len(faces) or faces.max() >= len(vertices):
        raise ValueError("its mesh has no triangles, or one with a vertex that it lacks")
    return shapes.mesh(vertices, faces)


def _plane(plane: Any) -> Shape:
    """Its coefficients are those of ax + by + cz + d = 0."""
    coefficients = _finite(plane.coef)
    if not (length := np.linalg.norm(coefficients[:3])):
        raise ValueError("its plane has no normal")
    normal = coefficients[:3] / length
    pose = shapes.placement(-normal * coefficients[3] / length)
    pose[:3, :3] = pinocchio.Quaternion.FromTwoVectors(np.eye(3)[2], normal).matrix()
    return shapes.box(_SHEET_M).moved(pose)


def _root(state: Any) -> tuple[str, tuple[float, ...]] | None:
    joints = state.multi_dof_joint_state
    if not len(joints.transforms):
        return None
    pose = _matrix(joints.transforms[0].translation, joints.transforms[0].rotation)
    return joints.header.frame_id, tuple(pose.flat)


def _pose(pose: Any) -> Array:
    return _matrix(pose.position, pose.orientation)


def _matrix(place: Any, turn: Any) -> Array:
    """A quaternion of zeros, which a message has if nobody has set it, is no turn."""
    pose, quaternion = np.eye(4), _finite([turn.x, turn.y, turn.z, turn.w])
    pose[:3, 3] = _finite([place.x, place.y, place.z])
    if quaternion.any():
        pose[:3, :3] = pinocchio.Quaternion(quaternion).normalized().matrix()
    return pose


def _finite(values: Any) -> Array:
    array = np.array(values, np.float64)
    if not array.size or not np.isfinite(array).all():
        raise ValueError("numbers are missing, or not finite")
    return array


def _operation(message: Any) -> int:
    """rclpy gives a `byte` as bytes."""
    operation = message.operation
    return int(operation[0] if isinstance(operation, bytes) else operation)
