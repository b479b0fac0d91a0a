"""The mass that a URDF puts beyond a force sensor."""

from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np

from vla_ros.config.streams import Payload
from vla_ros.kinematics.payload import SensorFrames


def urdf_payload(urdf: str, frames: SensorFrames, frame: str) -> Payload:
    """Add up the links beyond the sensor, with any fingers at zero. There may be none.

    A sensor's frame is often a bare link beside the tool. Then the tool is what hangs on the
    nearest link before it that carries anything. The flange's own body is never part of it.

    Args:
        urdf: The text that `frames` was made of.
        frames: The arm's.
        frame: The wrench's: a link that the arm carries, or a fixed one.
    """
    robot = ElementTree.fromstring(urdf)
    parents = {
        child.get("link", ""): parent.get("link", "")
        for joint in robot.findall("joint")
        for child, parent in zip(joint.findall("child"), joint.findall("parent"), strict=False)
    }
    bodies = dict(_bodies(robot))
    sensor = mount = frame if frames.is_carried(frame) else frames.flange
    beyond = [link for link in _links_beyond(mount, parents) if link in bodies]
    if sensor != frames.flange and sensor in bodies:
        beyond.append(sensor)
    while not beyond and mount != frames.flange and mount in parents:
        mount = parents[mount]
        beyond = [link for link in _links_beyond(mount, parents) if link in bodies]
    if not beyond:
        return Payload(mass_kg=0, frame=frame)
    masses = [bodies[link][0] for link in beyond]
    centers = [frames.placement(link, sensor)[:3] @ [*bodies[link][1], 1] for link in beyond]
    center_m = tuple(np.average(centers, axis=0, weights=masses).tolist())
    # Not validated: a URDF's mass is only believed once the readings bear it out.
    return Payload.model_construct(mass_kg=sum(masses), center_m=center_m, frame=frame)


def _bodies(robot: ElementTree.Element) -> Iterator[tuple[str, tuple[float, list[float]]]]:
    """Yield each link that has a mass, with that mass and its centre."""
    for link in robot.findall("link"):
        mass, origin = link.find("inertial/mass"), link.find("inertial/origin")
        try:
            mass_kg = 0.0 if mass is None else float(mass.get("value", "0"))
            x, y, z = map(
                float, ("0 0 0" if origin is None else origin.get("xyz", "0 0 0")).split()
            )
        except ValueError:
            continue  # ROS's parser passes over such an inertia too
        if mass_kg > 0 and np.isfinite([mass_kg, x, y, z]).all():
            yield link.get("name", ""), (mass_kg, [x, y, z])


def _links_beyond(link: str, parents: dict[str, str]) -> Iterator[str]:
    for child, parent in parents.items():
        if parent == link:
            yield child
            yield from _links_beyond(child, parents)
