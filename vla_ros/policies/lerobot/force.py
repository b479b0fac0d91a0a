"""The contract's force: which features the policy reads, and over what window."""

from collections.abc import Sequence

from vla_ros.config import to_ns
from vla_ros.contract import FORCE_AXES, Contract, Force, ForceFeature
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.inputs import Inputs
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.timing import is_dataset_contract
from vla_ros.policies.lerobot.vectors import Vector
from vla_ros.policies.policy import state_width


def choose_force(
    given: Contract | None, inputs: Inputs, state: Vector, options: LeRobotOptions
) -> Force | None:
    """Return the force features and window that the policy was trained on, or None for no force.

    Args:
        given: The preset's contract, or else the checkpoint's or its dataset's, if there is one.
        inputs: Says whether force is an input of its own. If not, it may be appended to the state.
        state: The model's state, less any other sensors at its end.
        options: May give `append_force` and `force_window_s`.
    """
    features, stated = options.append_force, given.force if given else None
    if features and inputs.force_width:
        raise ConfigError("The policy reads force as an input of its own: leave append_force out.")
    if not inputs.force_width:
        features = features or _features_in_state(given, state.width, state.names)
    if features:
        _check_appended(features, state.width, state.names)
    elif inputs.force_width:
        features = (stated or Force()).features
        if inputs.force_width != (width := len(FORCE_AXES) * len(features)):
            raise ConfigError(
                f"The policy reads {inputs.force_width} force values, but {', '.join(features)} "
                f"make {width}. Give the dataset's contract as the preset."
            )
    elif options.force_window_s or (given and stated and not is_dataset_contract(given)):
        raise ConfigError(
            f"{'The option force_window_s' if options.force_window_s else 'The contract'} asks "
            "for force, but the policy would not be given any. If its state ends in force, name "
            "the features in the option append_force."
        )
    else:
        return None

    # The window is made explicit, because a default one would change with decision_skip.
    window_ns = given.force_window_ns if given and stated else None
    if options.force_window_s:
        if window_ns and abs(window_ns / 1e9 - options.force_window_s) > 1e-3:
            raise ConfigError(
                f"The option force_window_s is {options.force_window_s:g}, but the contract has "
                f"{window_ns / 1e9:g}. Remove the option."
            )
        window_ns = window_ns or to_ns(options.force_window_s)
    if window_ns is None and features != ("last",):
        raise ConfigError(
            f"Nothing says over what time the force's {', '.join(features)} were taken in "
            "training. Give the option force_window_s."
        )
    return (stated or Force()).model_copy(update={"features": features, "window_ns": window_ns})


def _features_in_state(
    given: Contract | None, width: int, state: Sequence[str] | None
) -> tuple[ForceFeature, ...]:
    """Return those that the dataset's names, or else the contract, put after the joints."""
    if state:
        known = {f"{feature}.fx": feature for feature in Force().features}
        return tuple(known[name] for name in state if name in known)
    if (
        given
        and given.force
        and width == state_width(given) + len(FORCE_AXES) * len(given.force.features)
    ):
        return given.force.features
    return ()


def _check_appended(features: Sequence[str], width: int, state: Sequence[str] | None) -> None:
    expected = [f"{feature}.{axis}" for feature in features for axis in FORCE_AXES]
    if len(expected) >= width:
        raise ConfigError(
            f"append_force={','.join(features)} makes {len(expected)} values, but the policy's "
            f"whole state has {width}, so it was not trained with them."
        )
    found = list(state[-len(expected) :]) if state else expected
    if found != expected and any(name.endswith((".pos", "_joint", ".fx")) for name in found):
        raise ConfigError(
            f"append_force gives {', '.join(expected)}, but the dataset's state ends in "
            f"{', '.join(found)}."
        )
