"""How far before a frame an observation reads, and so what a recording must hold."""

from contextlib import suppress
from pathlib import Path

from vla_ros.config import Config, Sampling, to_ns
from vla_ros.contract import CONTRACT_FILE, SHIPPED_CHECKPOINTS, Contract

# Leaves room to train on the bags with a longer history than today's config has.
_LEAST_PRE_ROLL_NS = 2_000_000_000


def force_window_ns(sampling: Sampling, period_ns: int) -> int:
    """Return the force window that a new contract at this frame period would get."""
    if sampling.force_window_s:
        return to_ns(sampling.force_window_s)
    timing = sampling.for_new_contract()
    return int(max(timing["history_skip"], timing["decision_skip"]) + 2) * period_ns


def pre_roll_ns(config: Config) -> int:
    """Return how much input must precede an episode, for the config and for its checkpoint."""
    sampling = config.sampling
    timing = sampling.for_new_contract()
    period_ns, frames = timing["frame_period_ns"], (timing["history"] - 1) * timing["history_skip"]
    reaches_ns: list[int] = [(frames + 1) * period_ns + force_window_ns(sampling, period_ns)]
    for contract in map(Contract.load, _contract_files(config)):
        span_ns = contract.history_span_ns + contract.frame_tolerance_ns
        windows_ns = map(contract.window_ns, (contract.force, *contract.sensors))
        reaches_ns.append(span_ns + max(windows_ns))
    # The first decision of an episode may be about a frame from before it.
    lateness_ns = to_ns(max(c.latency_s + c.stale_s for c in config.cameras.values()))
    return max(_LEAST_PRE_ROLL_NS, max(reaches_ns) + lateness_ns)


def _contract_files(config: Config) -> list[Path]:
    """Look only on this machine: recording neither needs a checkpoint nor downloads one."""
    files = [Path(config.preset).expanduser()]
    if name := config.checkpoint:
        files += [
            Path(name).expanduser() / CONTRACT_FILE,
            SHIPPED_CHECKPOINTS / name / CONTRACT_FILE,
        ]
        with suppress(ImportError, ValueError):  # no hub library, or no hub name
            from huggingface_hub import try_to_load_from_cache

            if isinstance(cached := try_to_load_from_cache(name, CONTRACT_FILE), str):
                files.append(Path(cached))
    return [file for file in files if file.is_file()]
