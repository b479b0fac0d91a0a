"""One node's process, in a form that serves both launch_ros and a plain command line."""

import atexit
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Value = str | bool | int | float


@dataclass(frozen=True)
class NodeProcess:
    """How to start a node.

    Attributes:
        program: The executable, and the arguments that are not ROS's.
        parameters: By their dotted names.
        ros_arguments: Any others that follow --ros-args.
        variables: Environment variables for this process alone.
    """

    program: Sequence[str]
    parameters: Mapping[str, Value] = field(default_factory=dict)
    ros_arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def command(self, namespace: str = "/") -> list[str]:
        """Return the whole command line."""
        assignments = [f"{name}={value}" for name, value in self.variables.items()]
        command = [*self.program, "--ros-args", *self.ros_arguments]
        if namespace != "/":
            command += ["-r", f"__ns:={namespace}"]
        for key, value in self.parameters.items():
            command += ["-p", f"{key}:={_as_yaml(value)}"]
        return ["env", *assignments, *command] if assignments else command

    def parameter_file(self) -> Path:
        """Write the parameters to a file for --params-file.

        launch_ros can write one too, but leaves text such as `y` or `1e3` without quotes, and ROS
        then reads a boolean or a number.
        """
        lines = [f"    {key}: {_as_yaml(value)}\n" for key, value in self.parameters.items()]
        return scratch_file("".join(["/**:\n  ros__parameters:\n", *lines]), ".yaml")


def _as_yaml(value: Value) -> str:
    """JSON is YAML, and always quotes text."""
    return json.dumps(value, ensure_ascii=False)


def scratch_file(text: str, suffix: str) -> Path:
    """Write a file for a child process to read. It is removed when this process ends."""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="vla_ros_", suffix=suffix, delete=False
    ) as file:
        file.write(text)
    path = Path(file.name)
    atexit.register(path.unlink, missing_ok=True)
    return path
