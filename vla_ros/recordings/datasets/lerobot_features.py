"""Which features in a LeRobot dataset's info.json are its cameras, force and other sensors."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from vla_ros.contract import FORCE_AXES, ForceFeature, Sensor
from vla_ros.policies.lerobot.value_names import sensor_value_names
from vla_ros.recordings.datasets.table import numbered

Features = Mapping[str, Mapping[str, Any]]

_FORCE = re.compile(r"force|wrench|(?<![a-z])ft(?![a-z])", re.IGNORECASE)
# Features with "force" in their name that are not the first arm's measured wrench.
_NOT_THE_WRENCH = re.compile(
    r"^action|^observation\.sensors\.|joint|grip|finger|target|command", re.IGNORECASE
)


@dataclass(frozen=True)
class CameraFeature:
    """A camera's key in info.json, its (width, height), and whether it is stored as video."""

    key: str
    size: tuple[int, int]
    is_video: bool


def cameras(features: Features) -> dict[str, CameraFeature]:
    """Return the colour and grey cameras by their short names."""
    found: dict[str, CameraFeature] = {}
    for key, feature in features.items():
        if feature["dtype"] in ("video", "image") and not _is_depth(key, feature):
            shape = [int(side) for side in feature["shape"]]
            # `names` is often missing, or contradicts the shape.
            channels_first = len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3)
            height, width = shape[1:] if channels_first else shape[:2]
            name = re.sub(r"^observations?\.(images?\.)?", "", key)
            found[key if name in found else name] = CameraFeature(
                key, (width, height), feature["dtype"] == "video"
            )
    return found


def force_keys(features: Features) -> list[str]:
    """Return the feature with six values a sample, or those of three forces and three torques."""
    keys = [k for k in numeric_keys(features) if _FORCE.search(k) and not _NOT_THE_WRENCH.search(k)]
    for key in keys:
        if list(features[key]["shape"][-1:]) == [6] or force_features(features, key):
            return [key]
    for key in keys:
        pair = [key, key.replace("force", "torque")]
        if pair[1] != key and all(k in features and _width(features[k]) == 3 for k in pair):
            return pair
    return []


def force_features(features: Features, key: str) -> tuple[ForceFeature, ...]:
    """Return what the columns summarise, if they are named as `vla-ros export` names them."""
    names = column_names(features, key, "force")
    kinds: Any = tuple(name.partition(".")[0] for name in names[::6])
    ours = names == tuple(f"{kind}.{axis}" for kind in kinds for axis in FORCE_AXES)
    return kinds if ours and set(kinds) <= set(get_args(ForceFeature)) else ()


def sensor_feature(sensor: Sensor) -> str:
    """Return the feature in which `vla-ros export` writes a sensor's summaries."""
    return f"observation.{sensor.key}"


def has_sensor(features: Features, sensor: Sensor) -> bool:
    names = features.get(sensor_feature(sensor), {}).get("names")
    return _flatten(names) == sensor_value_names(sensor)


def column_names(features: Features, key: str, stem: str) -> tuple[str, ...]:
    """Return a name for each value of a feature: the dataset's, or else `stem` and a number."""
    own, given = numbered(stem, _width(features[key])), _flatten(features[key].get("names"))
    return tuple(given) if len(given) == len(set(given)) == len(own) else own


def _flatten(names: Any) -> list[str]:
    """Names come as a list, as {"motors": [...]}, or as {name: position}."""
    if isinstance(names, dict):
        if all(isinstance(position, int) for position in names.values()):
            return sorted(names, key=names.__getitem__)
        names = list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _flatten(part)]
    return [] if names is None else [str(names)]


def numeric_keys(features: Features) -> list[str]:
    kinds = ("float", "int", "uint", "bool")
    return [key for key, feature in features.items() if feature["dtype"].startswith(kinds)]


def _width(feature: Mapping[str, Any]) -> int:
    return math.prod(int(side) for side in feature["shape"])


def _is_depth(key: str, feature: Mapping[str, Any]) -> bool:
    info = {**(feature.get("video_info") or {}), **(feature.get("info") or {})}
    return "depth" in key.lower() or any(info.get(f"{p}is_depth_map") for p in ("", "video."))
