"""Loads a checkpoint with a back end: one of ours, or a user's own."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from vla_ros.config import Config
from vla_ros.errors import ConfigError, naming_missing_extras, suggest
from vla_ros.policies.importing import collector_paused
from vla_ros.policies.policy import Policy

ENTRY_POINT_GROUP = "vla_ros.policies"
_BUILT_IN = {
    "compact": "vla_ros.policies.compact.policy:load",
    "openvla": "vla_ros.policies.openvla.loading:load_autoregressive",
    "openvla-oft": "vla_ros.policies.openvla.loading:load_parallel",
    "lerobot": "vla_ros.policies.lerobot.loading:load",
    "remote": "vla_ros.policies.remote.policy:load",
}

Options = Mapping[str, str | int | float]


def load_policy(
    kind: str,
    checkpoint: str | Path,
    *,
    device: str = "auto",
    preset: str = "",
    options: Options | None = None,
) -> Policy:
    """Load a policy.

    Args:
        kind: `compact`, `openvla`, `openvla-oft`, `lerobot`, `remote`, or an entry point in
            `vla_ros.policies`.
        checkpoint: A folder, a name on the Hugging Face hub, or a shipped one such as `pick`.
            For `remote`, the server's address.
        device: A torch device, or `auto` for CUDA where there is one.
        preset: For a checkpoint with no contract: a preset's name, or a contract file.
        options: The back end's own settings.
    """
    back_ends = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    back_ends |= {name: EntryPoint(name, at, ENTRY_POINT_GROUP) for name, at in _BUILT_IN.items()}
    if kind not in back_ends:
        raise ConfigError(f"There is no policy '{kind}'. {suggest(kind, back_ends)}")
    with naming_missing_extras():
        with collector_paused():
            load = back_ends[kind].load()
        policy = load(str(checkpoint), device=device, preset=preset, options=dict(options or {}))
    if not isinstance(policy, Policy):
        raise ConfigError(f"{back_ends[kind].value} returned {policy!r}, not a vla_ros.Policy.")
    return policy


def load_configured(config: Config) -> Policy:
    """Return the config's policy: in this process, or with `server_python` in another."""
    if config.server_python:
        from vla_ros.policies.remote.subprocess_server import SubprocessPolicy

        return SubprocessPolicy(config)
    return load_policy(
        config.policy,
        config.checkpoint,
        device=config.device,
        preset=config.preset,
        options=config.options,
    )


def load_for_robot(config: Config) -> Policy:
    """Return the config's policy, warm, with its contract bound to the robot and checked."""
    policy = load_configured(config)
    policy.contract = config.bind(policy.contract)
    policy.warm_up()
    return policy
