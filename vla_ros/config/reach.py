"""Whether an arm's box and floor suit its size. One in the wrong unit would stop nothing."""

from collections.abc import Sequence

from vla_ros.errors import ConfigError

# The longest industrial arms reach 4.7 m. A URDF can show more, as for an arm on a rail.
_MAX_REACH_M = 5.0


def check_fence(
    low_m: Sequence[float] | None,
    high_m: Sequence[float] | None,
    floor_m: float | None,
    reach_m: float | None,
) -> None:
    """Raise ConfigError for a bound that is absurdly far, or a box or floor that is out of reach.

    Args:
        low_m: The box's lowest x, y and z, if there is a box.
        high_m: Its highest.
        floor_m: The floor's height, if there is one.
        reach_m: How far the tool can be from the base, if a URDF says so.
    """
    most_m = max(_MAX_REACH_M, reach_m or 0.0)
    bounds = {"workspace_min_m": low_m, "workspace_max_m": high_m, "floor_m": [floor_m or 0.0]}
    for key, values in bounds.items():
        for value in (value for value in values or () if abs(value) > most_m):
            raise ConfigError(
                f"{key} has {value:g}, which is over {most_m:.3g} m from the base. Lengths are in "
                "metres. If the arm really reaches so far, name its URDF in urdf"
            )
    if reach_m is None:
        return
    reach = f"the arm reaches only {reach_m:.2f} m. Lengths are in metres"
    if floor_m is not None and abs(floor_m) > reach_m:
        raise ConfigError(f"floor_m is {floor_m:g}, but {reach}")
    if low_m and high_m and max(low_m) < -reach_m and min(high_m) > reach_m:
        raise ConfigError(f"workspace_min_m and workspace_max_m would stop nothing: {reach}")
