"""The contract's cameras: their names, order and sizes."""

from collections.abc import Iterator

from vla_ros.contract import Camera, Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.dataset import Dataset
from vla_ros.policies.lerobot.documents import Transforms
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.inputs import Inputs
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.timing import is_for_a_dataset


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
        size = _size_in_training(key, files, dataset)
        if size is None:
            yield camera
        elif camera.height in (None, size[0]) and camera.width in (None, size[1]):
            yield camera.model_copy(update={"height": size[0], "width": size[1]})
        else:
            raise ConfigError(
                f"The contract gives the camera '{name}' {camera.width}x{camera.height} pixels, "
                f"but the checkpoint was trained on {size[1]}x{size[0]}. Correct the contract."
            )


def _size_in_training(
    key: str, files: CheckpointFiles, dataset: Dataset | None
) -> tuple[int, int] | None:
    """Return the height and the width. The config's may be a base model's, so it comes last."""
    source = files.training.dataset
    transforms = source.image_transforms if source else Transforms()
    for each in transforms.tfs.values() if transforms.enable else ():
        if each.type == "Resize" and each.weight > 0:
            match each.kwargs.get("size"):
                case [int(height), int(width)]:
                    return height, width
            dataset = None  # whatever size that made, it was not the dataset's
    if dataset and (size := dataset.image_size(files.sources.get(key, key))):
        return size
    _, height, width = files.config.input_features[key].shape
    return None if files.family.pretrained else (height, width)
