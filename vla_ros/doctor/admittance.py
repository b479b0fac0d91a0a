"""Rules on an arm that yields, or whose controllers would make it yield."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vla_ros.config import ArmSetup
from vla_ros.diagnostics.findings import Finding
from vla_ros.motion.controller import admittance
from vla_ros.motion.controller.settings import LIST_CONTROLLERS


def admittance_findings(
    setup: ArmSetup,
    node: str,
    parameters: Mapping[str, Mapping[str, Any]],
    types: Mapping[str, Sequence[str]],
) -> Iterator[Finding]:
    """Yield what is wrong with the chain behind the trajectory controller.

    Args:
        setup: The arm.
        node: The trajectory controller's name.
        parameters: Each controller's, by its name.
        types: Those with which each topic is published.
    """
    own = parameters.get(node, {})
    follower = admittance.chained_status_topic(node, own) or ""
    yields = admittance.STATUS in types.get(follower, ())
    if wrong := admittance.wrong_chain(setup, node, own, yields):
        yield Finding(wrong.kind, wrong.text, wrong.cure)
        return
    if (topic := setup.arm.admittance_topic) is None:
        return
    if not set(types.get(topic, ())) & set(admittance.STATUS_TYPES):
        text = f"No admittance controller publishes {topic}."
        cure = f"Start it, or correct {setup.key_prefix}arm.admittance_topic. {LIST_CONTROLLERS}."
        yield Finding("controller", text, cure)
        return
    name = admittance.owner_of(topic)
    settings = parameters.get(name, {})
    wrongs = [*admittance.wrong_settings(setup, name, settings)]
    yield from (Finding(wrong.kind, wrong.text, wrong.cure) for wrong in wrongs)
    if not wrongs:
        yield from _reach_of_the_spring(setup, name, settings)


def _reach_of_the_spring(
    setup: ArmSetup, name: str, settings: Mapping[str, Any]
) -> Iterator[Finding]:
    """Say how hard the arm can press before it has yielded too far."""
    axes, stiffness = settings.get(admittance.AXES, ()), settings.get(admittance.STIFFNESS, ())
    springs = [value for selected, value in zip(axes[:3], stiffness, strict=False) if selected]
    if springs:
        key, most_m = f"{setup.key_prefix}arm.max_yield_m", setup.arm.max_yield_m
        text = (
            f"The arm yields through {name}. At {min(springs):g} N/m, a steady "
            f"{min(springs) * most_m:g} N takes it to {key} ({most_m:g}), which is a fault."
        )
        cure = "Zero the sensor in its driver while the tool is free: the arm yields to any bias."
        yield Finding("controller", text, cure, note=True)
