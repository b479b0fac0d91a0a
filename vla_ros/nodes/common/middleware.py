"""Initialises ROS: with our transports, and for a simulation only on a middleware that stays here.

It imports little, because a stop that is typed in a terminal waits for every import.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import rclpy
from rcl_interfaces.msg import ParameterEvent
from rclpy.signals import SignalHandlerOptions

from vla_ros.errors import ConfigError
from vla_ros.launching import fastdds, isolation
from vla_ros.launching.fastdds import Needs, Settings

CARRIES_IMAGES = Needs()
NO_IMAGES = Needs(images=False)

# Fast DDS reads its profiles once in a process, for the first node. These are what it was given.
_first_settings: Settings | None = None


@contextmanager
def ros_context(
    arguments: list[str] | None = None,
    needs: Needs = CARRIES_IMAGES,
    context: rclpy.Context | None = None,
) -> Iterator[None]:
    """Initialise rclpy, leaving signals alone so that a node can still publish as it stops.

    Args:
        arguments: ROS's. The default is the command line.
        needs: What the transports are chosen by.
        context: The default is rclpy's global one.
    """
    if os.environ.get(fastdds.ISOLATED) and (route := route_out()):
        raise ConfigError(f"A simulation or a replay must stay on this machine, but {route}.")
    with ExitStack() as stack:
        ros_variables: Mapping[str, str | None] = {}
        if settings := _settings(needs):
            file = stack.enter_context(NamedTemporaryFile(prefix="vla_ros_", suffix=".xml"))
            Path(file.name).write_text(settings.profile, encoding="utf-8")
            profile = {fastdds.profile_variable(_fastdds_major()): file.name}
            stack.enter_context(_for_c_libraries({**settings.variables, **profile}))
            ros_variables = settings.ros_variables
        with _for_c_libraries(ros_variables):
            rclpy.init(
                args=arguments, context=context, signal_handler_options=SignalHandlerOptions.NO
            )
        stack.callback(rclpy.shutdown, context=context)
        yield


def route_out() -> str | None:
    """Say how this process's ROS could reach another machine, if it could."""
    return isolation.route_out(os.environ, [_middleware()], _fastdds_major())


def uses_shared_memory() -> bool:
    """Whether a node of this process has Fast DDS's shared-memory transport."""
    return re.search(r"/dev/shm/fast(rtps|dds)_port", _mapped_files()) is not None


def _settings(needs: Needs) -> Settings | None:
    """Return None where ROS must be left to the user's environment."""
    global _first_settings
    if not _middleware().startswith("rmw_fastrtps") or not _can_be_left_without_transports():
        return None
    settings = fastdds.settings_for(needs, os.environ, _fastdds_major())
    # Every rclpy node publishes this type, so its support is loaded with the first one.
    if ParameterEvent.__class__._TYPE_SUPPORT is None:
        _first_settings = settings
    return settings if settings == _first_settings else None


def _middleware() -> str:
    """Load the middleware, and return its name."""
    try:
        return str(rclpy.get_rmw_implementation_identifier())
    except (RuntimeError, TypeError) as error:
        wanted = os.environ.get("RMW_IMPLEMENTATION") or "ROS's default middleware"
        raise ConfigError(f"{wanted} cannot be loaded. Is it installed?") from error


def _can_be_left_without_transports() -> bool:
    """If not, as in Humble's early releases, a rejected profile would open the network."""
    if os.environ.get("ROS_DISTRO") != "humble":
        return True
    library = re.search(r"/\S*/libfastrtps\S*", _mapped_files())
    return library is not None and b"FASTDDS_BUILTIN_TRANSPORTS" in Path(library[0]).read_bytes()


def _fastdds_major() -> int:
    return 3 if "/libfastdds" in _mapped_files() else 2


def _mapped_files() -> str:
    return Path("/proc/self/maps").read_text(errors="replace")


@contextmanager
def _for_c_libraries(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Change the environment behind `os.environ`, which goes on showing the user's."""

    def put(name: str, value: str | None) -> None:
        os.unsetenv(name) if value is None else os.putenv(name, value)

    try:
        for name, value in variables.items():
            put(name, value)
        yield
    finally:
        for name in variables:
            put(name, os.environ.get(name))
