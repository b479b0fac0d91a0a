"""Checks that a shipped config's collision shapes enclose those of the maker's own description.

python benchmarks/robot_shapes.py CONFIG MAKERS.urdf PACKAGES

MAKERS.urdf is what xacro makes of the robot with its gripper, and PACKAGES the folder that holds
the packages with its meshes. Exits with 1 if a point of theirs is outside our shapes.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from vla_ros.config import load_config
from vla_ros.config.robot_files import find_file
from vla_ros.kinematics.pinocchio_import import pinocchio

from support import enclosure

POSES = 9
POINTS_ON_A_MESH = 4000


def makers_points(path, packages, rng):
    """Yield (link, points in it) for each of the URDF's collision shapes: meshes and boxes."""
    model = pinocchio.buildModelFromUrdf(path)
    kind = pinocchio.GeometryType.COLLISION
    parts = pinocchio.buildGeomFromUrdf(model, path, kind, package_dirs=[packages])
    for part in parts.geometryObjects:
        solid, frame = part.geometry, model.frames[part.parentFrame]
        if hasattr(solid, "halfSide"):
            points = np.array(list(product(np.linspace(-1, 1, 5), repeat=3))) * solid.halfSide
        else:  # its corners, and points on its faces
            corners = np.array(solid.vertices())
            drawn = map(
                solid.tri_indices, rng.integers(solid.num_tris, size=POINTS_ON_A_MESH).tolist()
            )
            faces = corners[[[face[0], face[1], face[2]] for face in drawn]]
            weights = rng.dirichlet(np.ones(3), len(faces))
            points = np.vstack([corners, np.einsum("fc,fcx->fx", weights, faces)])
        place = frame.placement.inverse() * part.placement
        yield frame.name, points @ place.rotation.T + place.translation


def our_shapes(config):
    files = [*config.collisions.shape_files, *filter(None, [config.arm.urdf])]
    shapes = [shape for file in files for shape in enclosure.shapes_in(find_file(file).read_text())]
    for each in config.collisions.shapes.values():
        solid = enclosure.cylinder(each.cylinder_radius_m, each.cylinder_length_m)
        shapes.append((each.link, enclosure.pose(each.position_m, each.rpy), solid))
    return shapes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "urdf", "packages"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    config, makers = load_config(arguments.config), Path(arguments.urdf).read_text()
    rng, arm, gripper = np.random.default_rng(0), config.arm, config.gripper
    prefix = arm.base_link[: arm.base_link.rfind("/") + 1]  # the first of two arms has a namespace
    ours = find_file(arm.urdf).read_text() if arm.urdf else makers
    shapes = [shape for shape in our_shapes(config) if shape[0].startswith(prefix)]
    parts, worst_m = list(makers_points(arguments.urdf, arguments.packages, rng)), {}
    for grip in np.linspace(gripper.open, gripper.closed, POSES):
        joints = rng.uniform(arm.limit("min_position"), arm.limit("max_position"))
        positions = dict(zip((*arm.joints, gripper.joint), (*joints, grip), strict=True))
        theirs = enclosure.link_poses(
            makers, {n.removeprefix(prefix): p for n, p in positions.items()}
        )
        poses = enclosure.link_poses(ours, positions)
        for link, points in parts:
            own = [shape for shape in shapes if shape[0] == prefix + link] or shapes
            placed = points @ theirs[link].rotation.T + theirs[link].translation
            worst_m[link] = max(worst_m.get(link, -1), enclosure.outside_m(placed, own, poses))
    print("The least room between the maker's shapes and the surface of ours:")
    for link, outside_m in worst_m.items():
        print(f"{link:<40}{-1e3 * outside_m:6.2f} mm")
    return int(max(worst_m.values()) > 0)


if __name__ == "__main__":
    sys.exit(main())
