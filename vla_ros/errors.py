"""Errors that a user can act on. Each says what was found, what was expected and what to do."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_EXTRA_OF_MODULE = {
    "accelerate": "models",
    "av": "datasets",
    "h5py": "datasets",
    "huggingface_hub": "models",
    "jinja2": "report",
    "lerobot": "lerobot",
    "matplotlib": "report",
    "mujoco": "sim",
    "peft": "models",
    "pyarrow": "datasets",
    "sentencepiece": "models",
    "simplejpeg": "models",
    "tensorboardX": "models",
    "tokenizers": "models",
    "rclpy": "standalone",
    "safetensors": "models",
    "torch": "models",
    "transformers": "models",
}


class VlaRosError(Exception):
    """Base of every error that is reported as a message, without a traceback."""


class ConfigError(VlaRosError):
    """The robot's file or a setting is wrong."""


class CheckpointError(VlaRosError):
    """A checkpoint or its contract cannot be used."""


class MessageError(VlaRosError):
    """A ROS message cannot be read."""


class RecordingError(VlaRosError):
    """A recording cannot be read or written."""


class InputError(VlaRosError):
    """The inputs at some time do not make an observation."""


class UnreachableError(VlaRosError):
    """An action asks for something that the arm cannot do. The arm holds."""


class ServerError(VlaRosError):
    """A policy server cannot be reached, or gave no usable answer in time."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the valid name nearest to `name`, or else all of them."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(name, choices, n=1)
    choices = choices[:40] + ["..."] * (len(choices) > 40)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def newer_version(found: int, newest: int) -> str:
    """Return what to say of a file that a later release wrote, after its name."""
    return f"has version {found}, but this release reads only up to {newest}. Upgrade vla_ros"


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    """Turn the failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get(error.name or "")
        if extra is None:
            raise
        other_cure = (
            "Source a ROS 2 distribution, or install" if extra == "standalone" else "Install"
        )
        raise VlaRosError(
            f"{error.name} is not installed. {other_cure} the '{extra}' extra: "
            f"pip install '.[{extra}]' in the vla_ros folder."
        ) from error
