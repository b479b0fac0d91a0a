"""Finds the ROS namespace that holds a config's robot, and moves the config there."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from vla_ros.config.robot import Placement, Platform
from vla_ros.names import absolute

P = TypeVar("P", bound=Platform)


def likeliest_namespaces(config: Platform, topics: Collection[str]) -> list[str]:
    """Return the namespaces in which `topics` has the most of the config's relative inputs.

    That is only the config's own, unless another has more of them. One match alone counts only if
    there is no other to be had: many drivers have a `joint_states` under their own name.

    Args:
        config: Its absolute topics are the same in any namespace, and so say nothing.
        topics: Full names, from a bag or from ROS's graph.
    """
    inputs = config.placement.relative_inputs
    matches = Counter(
        topic.removesuffix(f"/{name}") or "/"
        for topic in topics
        for name in inputs
        if topic.endswith(f"/{name}")
    )
    most = max(matches.values(), default=0)
    if most == matches[config.namespace] or most < min(2, len(inputs)):
        return [config.namespace]
    return sorted(namespace for namespace, count in matches.items() if count == most)


def moved_to(config: P, namespace: str) -> P:
    """Return the config as it would be if it had been loaded in `namespace`."""
    relative_topics = config.placement.relative_topics
    for key, name in relative_topics.items():
        config = _replaced(config, key.split("."), absolute(name, namespace))
    return config.placed(Placement(namespace, relative_topics))


def _replaced(section: Any, path: Sequence[str], value: str) -> Any:
    """Return a copy of a section, or of a mapping of them, with the key at `path` set."""
    if not path:
        return value
    if section is None:  # it has been taken out since the config was loaded
        return None
    key, *rest = path
    if isinstance(section, dict):
        return {k: _replaced(v, rest, value) if k == key else v for k, v in section.items()}
    return section.model_copy(update={key: _replaced(getattr(section, key), rest, value)})
