"""Finds a checkpoint and loads it with the right back end."""

from importlib import import_module
from pathlib import Path

from vla_ros.contract import CONTRACT_FILE
from vla_ros.errors import CheckpointError, ConfigError, naming_missing_extras, suggest
from vla_ros.policies.policy import Policy

_BACK_ENDS = {"compact": "vla_ros.policies.compact.policy"}
_SHIPPED = Path(__file__).parents[1] / "checkpoints"


def find_checkpoint(name_or_path: str | Path) -> Path:
    """Return the folder that a path, or the name of a shipped checkpoint, stands for."""
    shipped = {folder.name: folder for folder in _SHIPPED.iterdir()}
    if not name_or_path:
        raise ConfigError(f"No checkpoint is set. Give a folder, or one of: {', '.join(shipped)}.")
    path = Path(name_or_path).expanduser()
    if str(name_or_path) in shipped and not (path / CONTRACT_FILE).is_file():
        return shipped[str(name_or_path)]
    if path.is_dir():
        return path
    raise CheckpointError(
        f"The checkpoint '{name_or_path}' is neither a folder nor a shipped one. "
        + suggest(path.name, shipped)
    )


def load_policy(kind: str, checkpoint: str | Path, *, device: str = "auto") -> Policy:
    """Load a policy.

    Args:
        kind: The back end: `compact`.
        checkpoint: A folder, or the name of a shipped checkpoint such as `pick`.
        device: A torch device, or `auto` for CUDA where there is one.
    """
    if kind not in _BACK_ENDS:
        raise ConfigError(f"There is no policy '{kind}'. {suggest(kind, _BACK_ENDS)}")
    folder = find_checkpoint(checkpoint)
    with naming_missing_extras():
        policy: Policy = import_module(_BACK_ENDS[kind]).load(folder, device)
    return policy
