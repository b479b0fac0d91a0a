"""Imports the Pinocchio that pip installed, even where a ROS distribution has another.

A sourced distribution puts its own ahead of pip's twice over: the Python packages on PYTHONPATH,
and the libraries on LD_LIBRARY_PATH. Its build may be for NumPy 1, and crashes under NumPy 2.
"""

import ctypes
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from vla_ros.errors import VlaRosError

# pip's `pin` is installed in PREFIX/lib/pythonX.Y/site-packages, with its libraries in PREFIX/lib.
_PREFIX_NAME = "cmeel.prefix"
# These have no version in their names, so the loader takes any build. Each needs only earlier ones.
_LIBRARIES = (
    "libeigenpy.so",
    "libhpp-fcl.so",
    "libcoal.so",
    "libpinocchio_default.so",
    "libpinocchio_collision.so",
    "libpinocchio_parsers.so",
)


def _pips_packages() -> Path | None:
    """Return the folder that holds pip's `pinocchio` package, if it is installed."""
    for folder in map(Path, sys.path):
        if _PREFIX_NAME in folder.parts[-4:-3] and (folder / "pinocchio").is_dir():
            return folder
    return None


def _load_libraries_first(own_folder: Path) -> None:
    """The loader does not search for a library of a name that it has loaded already."""
    searched = [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    if any(os.path.exists(folder / name) for folder in searched for name in _LIBRARIES):
        for name in _LIBRARIES:
            if (own_folder / name).exists():
                ctypes.CDLL(str(own_folder / name))


def _import_pinocchio() -> Any:
    packages = None if "pinocchio" in sys.modules else _pips_packages()
    try:
        if packages is None:
            return import_module("pinocchio")
        _load_libraries_first(packages.parents[1])
        sys.path.insert(0, str(packages))
        try:
            return import_module("pinocchio")
        finally:
            sys.path.remove(str(packages))
    except (ImportError, OSError) as error:
        raise VlaRosError(
            f"Pinocchio cannot be loaded: {error}. A ROS distribution's may be built for another "
            f"NumPy. Install pip's: {sys.executable} -m pip install --ignore-installed 'pin>=3'"
        ) from error


pinocchio = _import_pinocchio()
