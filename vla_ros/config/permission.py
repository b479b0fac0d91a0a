"""What a config must say before a real arm moves."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vla_ros.config.arm_setup import ArmSetup


@dataclass(frozen=True)
class Permission:
    """What the config itself says of `dry_run`, or None. `Config.dry_run` is what comes of it."""

    dry_run: bool | None = field(default=None, compare=False)

    def lines_missing(self, robot: Sequence[ArmSetup]) -> list[str]:
        """Return each thing that must be added before a real robot moves, as an order."""
        missing = [
            f"under {setup.key_prefix}arm give a fence (workspace_min_m and workspace_max_m, or "
            "floor_m) or add 'workspace: none'"
            for setup in robot
            if not (setup.arm.has_workspace or setup.arm.workspace)
        ]
        if self.dry_run is None:
            missing.append("add 'dry_run: false'")
        elif self.dry_run and missing:
            missing.append("set 'dry_run: false'")
        return missing
