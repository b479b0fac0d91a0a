"""The timeline that gives a planner one instant from all of its cameras."""

from vla_ros.config import Platform
from vla_ros.config.planner import PlannerSettings
from vla_ros.contract import Action, Camera, Contract, Force, Sensor
from vla_ros.timeline import Timeline

# Far more often than a planner decides, so that it starts on fresh frames whenever it is free.
# Only the frames that it uses are decoded.
_OFFER_PERIOD_S = 0.1


def views_timeline(config: Platform, settings: PlannerSettings) -> Timeline:
    """Return a timeline of the planner's cameras alone, with no joints or force."""
    return Timeline(views_contract(settings), config.only_cameras())


def views_contract(
    settings: PlannerSettings, force: Force | None = None, sensors: tuple[Sensor, ...] = ()
) -> Contract:
    """Return how the views are sampled. `force` and `sensors` are read beside them, for labels."""
    return Contract(
        cameras=tuple(Camera(name=view) for view in settings.views),
        frame_period_ns=round(1e9 * _OFFER_PERIOD_S),
        frame_tolerance=settings.tolerance_s / _OFFER_PERIOD_S,
        force=force,
        sensors=sensors,
        action=Action(space="undeclared", chunk_length=1),
    )
