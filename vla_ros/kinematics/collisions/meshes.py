"""Reads mesh files, and the shapes that the config gives."""

from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from vla_ros.config.collisions import MAX_LENGTH_M, Solid
from vla_ros.config.robot_files import find_file
from vla_ros.errors import ConfigError
from vla_ros.kinematics.collisions import shapes
from vla_ros.kinematics.collisions.shapes import Shape, coal

# About a million triangles. A larger file would take minutes to load.
_MAX_BYTES = 64 * 2**20

Scale = tuple[float, ...]


def shape_of(solid: Solid, key: str) -> Shape:
    """Return an obstacle or extra shape of the config's. `key` names it in errors."""
    if solid.box_m:
        shape = shapes.box(solid.box_m)
    elif solid.sphere_radius_m:
        shape = shapes.sphere(solid.sphere_radius_m)
    elif solid.cylinder_radius_m and solid.cylinder_length_m:
        shape = shapes.cylinder(solid.cylinder_radius_m, solid.cylinder_length_m)
    else:
        shape = read_mesh(solid.mesh, (solid.mesh_scale,) * 3, key, concave=True)
    return shape.moved(shapes.placement(solid.position_m, solid.rpy))


def read_mesh(location: str, scale: Scale, owner: str, concave: bool) -> Shape:
    """Return a mesh, or raise ConfigError with its name.

    Args:
        location: A path, or a package:// or file:// address.
        scale: Along x, y and z.
        owner: What it is the mesh of, for the error.
        concave: False gives its convex hull, which loads faster.
    """
    try:
        path = find_file(location.removeprefix("file://"))
        if not path.is_file():
            raise ValueError("there is no such file")
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MiB")
        return _load(path, path.stat().st_mtime_ns, scale, concave)
    except (OSError, ValueError, RuntimeError, ElementTree.ParseError) as error:
        reason = " ".join(str(error).rpartition("message:")[2].split())
        raise ConfigError(f"cannot read {location}, the mesh of {owner}: {reason}") from error


@lru_cache(maxsize=128)
def _load(path: Path, changed_ns: int, scale: Scale, concave: bool) -> Shape:
    model = coal.MeshLoader().load(str(path))
    vertices = np.array(model.vertices()).reshape(-1, 3) * scale * _unit_m(path)
    if not model.num_tris or not np.isfinite(vertices).all():
        raise ValueError("it has no triangles, or they are not finite")
    if (size_m := np.ptp(vertices, axis=0).max()) > MAX_LENGTH_M:
        raise ValueError(f"it is {size_m:.0f} m across. If it is in millimetres, scale it by 0.001")
    if not concave:
        return shapes.hull(vertices)
    triangles = map(model.tri_indices, range(model.num_tris))
    return shapes.mesh(vertices, np.array([[each[0], each[1], each[2]] for each in triangles]))


def _unit_m(path: Path) -> float:
    """coal leaves out a COLLADA file's unit, which RViz and MoveIt apply."""
    if path.suffix.lower() != ".dae":
        return 1.0
    unit = ElementTree.parse(path).find("{*}asset/{*}unit")
    return 1.0 if unit is None else float(unit.get("meter", 1))
