"""The contract's cameras and force."""

from collections.abc import Iterator, Sequence

from vla_ros.config import to_ns
from vla_ros.contract import Camera, Contract, Force
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.dataset import Dataset
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.inputs import Inputs
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.timing import is_for_a_dataset

AXES = ("fx", "fy", "fz", "tx", "ty", "tz")


def choose_cameras(
    given: Contract | None,
    inputs: Inputs,
    files: CheckpointFiles,
    dataset: Dataset | None,
    options: LeRobotOptions,
) -> tuple[Camera, ...]:
    """A contract's order is kept, because its first camera leads."""
    stated = {}
    for camera in given.cameras if given else ():
        name = options.cameras.get(camera.name, camera.name)
        if camera.name in options.cameras.values():
            name = camera.name
        stated[name] = camera.model_copy(update={"name": name})
    cameras = {c.name: c for c in _sized(stated, inputs, files, dataset)}
    lacking = cameras.keys() - stated.keys() - set(options.cameras.values())
    unread = stated.keys() - cameras.keys()
    if given and (lacking or (unread and not is_for_a_dataset(given))):
        raise ConfigError(
            f"The policy takes the cameras {', '.join(cameras)}, but the contract has "
            f"{', '.join(stated)}. Pair them in the option cameras, as POLICY:ROBOT, or correct "
            "the contract."
        )
    return tuple(cameras[name] for name in dict.fromkeys([*stated, *cameras]) if name in cameras)


def _sized(
    stated: dict[str, Camera], inputs: Inputs, files: CheckpointFiles, dataset: Dataset | None
) -> Iterator[Camera]:
    for key, name in inputs.cameras.items():
        camera = stated.get(name) or Camera(name=name)
        size = dataset.image_size(files.sources.get(key, key)) if dataset else None
        if not files.family.pretrained:
            _, height, width = files.config.input_features[key].shape
            size = size or (height, width)
        if size is None:
            yield camera
        elif camera.height in (None, size[0]) and camera.width in (None, size[1]):
            yield camera.model_copy(update={"height": size[0], "width": size[1]})
        else:
            raise ConfigError(
                f"The contract gives the camera '{name}' {camera.width}x{camera.height} pixels, "
                f"but the checkpoint was trained on {size[1]}x{size[0]}. Correct the contract."
            )


def choose_force(
    given: Contract | None, inputs: Inputs, state: Sequence[str] | None, options: LeRobotOptions
) -> Force | None:
    """`state` has the names of the state's columns, if they are known."""
    features, stated = options.append_force, given.force if given else None
    if features and inputs.force_width:
        raise ConfigError("The policy reads force as an input of its own: leave append_force out.")
    if features:
        _check_appended(features, inputs.state_width, state)
    elif inputs.force_width:
        features = (stated or Force()).features
        if inputs.force_width != len(AXES) * len(features):
            raise ConfigError(
                f"The policy reads {inputs.force_width} force values, but {', '.join(features)} "
                f"make {len(AXES) * len(features)}. Give the dataset's contract as the preset."
            )
    elif options.force_window_s or (given and stated and not is_for_a_dataset(given)):
        raise ConfigError(
            f"{'The option force_window_s' if options.force_window_s else 'The contract'} asks "
            "for force, but the policy would not be given any. If its state ends in force, name "
            "the features in the option append_force."
        )
    else:
        return None

    # Stated in full, since a contract's default window would follow its decision_skip.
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


def _check_appended(features: Sequence[str], width: int, state: Sequence[str] | None) -> None:
    ours = [f"{feature}.{axis}" for feature in features for axis in AXES]
    if len(ours) >= width:
        raise ConfigError(
            f"append_force={','.join(features)} makes {len(ours)} values, but the policy's whole "
            f"state has {width}, so it was not trained with them."
        )
    theirs = list(state[-len(ours) :]) if state else ours
    if theirs != ours and any(name.endswith((".pos", "_joint", ".fx")) for name in theirs):
        raise ConfigError(
            f"append_force gives {', '.join(ours)}, but the dataset's state ends in "
            f"{', '.join(theirs)}."
        )
