"""Reads YAML that guards a robot: nothing is silently dropped, and no file can hang the reader.

Needs only PyYAML, because launch files use it from ROS's own Python.
"""

from typing import Any

import yaml

# Far beyond any robot's file. An alias counts each time that it is used, since ten lines of them
# can stand for a billion values.
MAX_VALUES = 50_000
MAX_DEPTH = 32
# Python refuses to print an integer of thousands of digits, even in an error.
_MAX_DIGITS = 100
_TOO_DEEP = "it is nested too deeply, or an alias contains itself"


class StrictLoader(yaml.SafeLoader):
    """Checks the whole document before it builds any of it. Every failure is a YAMLError."""

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner's time grows with the square of the depth.
        if self.flow_level > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=self.get_mark())
        super().fetch_flow_collection_start(token_class)

    def construct_document(self, node: yaml.Node) -> Any:
        _check(node)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        # What PyYAML's constructors raise for a value that does not suit its tag.
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            found = repr(node.value[:40]) if isinstance(node, yaml.ScalarNode) else "this"
            kind = node.tag.rpartition(":")[2]
            raise _error(node, f"{found} is not a plain {kind}") from error


def _integer(_: StrictLoader, node: yaml.Node) -> int:
    """YAML would read 025 as 21, and 1:30 as 90."""
    if len(node.value) > _MAX_DIGITS:
        raise ValueError
    return int(node.value, 0)


def _float(loader: StrictLoader, node: Any) -> float:
    """YAML would read 1:30.5 as 90.5."""
    if ":" in node.value:
        raise ValueError
    return loader.construct_yaml_float(node)


StrictLoader.add_constructor("tag:yaml.org,2002:int", _integer)
StrictLoader.add_constructor("tag:yaml.org,2002:float", _float)


def _check(root: yaml.Node) -> None:
    waiting, count = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise _error(node, _TOO_DEEP)
        if isinstance(node, yaml.ScalarNode):
            continue
        count += len(node.value)
        if count > MAX_VALUES:
            raise _error(node, f"with its aliases written out, it has over {MAX_VALUES} values")
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [value for _, value in node.value]
        waiting += [(child, depth + 1) for child in children]


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _error(mapping, "a key must be a name, and not a list, a section or their alias")
        if key.value in seen:  # YAML would keep the later
            raise _error(key, f"the key '{key.value}' is given twice")
        seen.add(key.value)


def _error(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
