"""The back end's entry. It imports the rest late, so that it can say what is not installed."""

import platform
import re
import sys
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.policies.importing import collector_paused
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.loading import Options
from vla_ros.policies.policy import Policy
from vla_ros.policies.presets import find_preset

_MIN_LEROBOT_VERSION = (0, 6)


def load(checkpoint: str, *, device: str, preset: str, options: Options) -> Policy:
    """Load a LeRobot checkpoint, from a folder or the Hugging Face Hub, as a policy on `device`."""
    # Whatever can be wrong without the files is checked before they are downloaded.
    parsed = LeRobotOptions.parse(options)
    contract = find_preset(preset).contract if preset else None
    _check_installed()
    from vla_ros.policies.lerobot.files import find_files
    from vla_ros.policies.lerobot.settings import resolve_settings

    # The files are checked before LeRobot is imported, which takes seconds.
    files = find_files(checkpoint)
    if parsed.base and not files.adapter:
        raise ConfigError(f"The option base is for a PEFT adapter, and {checkpoint} is none.")
    resolve = partial(resolve_settings, preset=contract, options=parsed)
    settings = resolve(files)
    with collector_paused():
        from vla_ros.policies.device import choose_device
        from vla_ros.policies.lerobot.policy import LeRobotPolicy
    return LeRobotPolicy(files, settings, resolve, choose_device(device), parsed)


def _check_installed() -> None:
    try:
        installed = version("lerobot")
    except PackageNotFoundError:
        found = "is not installed"
    else:
        if tuple(map(int, re.findall(r"\d+", installed)[:2])) >= _MIN_LEROBOT_VERSION:
            return
        found = f"{installed} is older than 0.6"
    raise VlaRosError(
        f"lerobot {found} in {sys.executable} (Python {platform.python_version()}). It needs "
        "Python 3.12 or later and its own torch and NumPy, so make it an environment, and there "
        "install the 'lerobot' extra: pip install '.[lerobot]' in the vla_ros folder. Then set "
        "server_python, in the config or as a launch argument, to that environment's python."
    )
