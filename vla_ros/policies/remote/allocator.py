"""Gives a server the allocator settings that the nodes get from their environment."""

import ctypes
import os
import platform

from vla_ros.launching.description import node_environment

# Each variable, and the number in <malloc.h> of the `mallopt` parameter that does the same.
_PARAMETERS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}


def keep_freed_memory() -> None:
    """Stop glibc from returning each request's memory, which the next must then fault in again.

    glibc reads the variables only as a process starts. One that the user has set is left alone.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    for variable, parameter in _PARAMETERS.items():
        if variable not in os.environ:
            ctypes.CDLL(None).mallopt(parameter, int(node_environment()[variable]))
