"""`vla-ros run`."""

import sys
import time
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.launching.description import Overrides, describe, given
from vla_ros.launching.isolation import announcement
from vla_ros.launching.processes import any_finished, running
from vla_ros.parameter_file import DEFAULT_CONFIG


def run(
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    instruction: options.Instruction = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Do all but command the arm.")] = False,
    domain_id: options.DomainId = None,
) -> None:
    """Start the nodes, as grasp.launch.py does. A real arm moves only after vla/start."""
    import vla_ros.nodes.runtime  # noqa: F401  (without ROS, fail here and not in each node)
    from vla_ros.config import load_config

    overrides: Overrides = {
        **options.policy_overrides(policy, checkpoint, preset, option, device),
        "instruction": instruction,
        "dry_run": dry_run or None,
    }
    load_config(config, given(overrides))
    description = describe(config, overrides, domain_id)
    if description.isolated_domain is not None:
        print(announcement(description.isolated_domain), file=sys.stderr)
    with running(description) as processes:
        while not any_finished(processes):
            time.sleep(0.1)
