"""The contract's cameras: their names, order and sizes."""

from collections.abc import Iterator

from vla_ros.contract import Camera, Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.dataset import Dataset
from vla_ros.policies.lerobot.documents import Transforms
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.inputs import Inputs
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.timing import is_dataset_contract


def choose_cameras(
    given: Contract | None,
    inputs: Inputs,
    files: CheckpointFiles,
    dataset: Dataset | None,
    options: LeRobotOptions,
) -> tuple[Camera, ...]:
    """Return the cameras that the policy reads, each at the size that it was trained on.

    If a contract is `given`, its order is kept, because its first camera times the observations.
    Raises ConfigError if its cameras or their sizes do not fit the checkpoint.
    """
    stated = {}
    for camera in given.cameras if given else ():
        name = options.cameras.get(camera.name, camera.name)
        if camera.name in options.cameras.values():
            name = camera.name
        stated[name] = camera.model_copy(update={"name": name})
    cameras = {c.name: c for c in _sized(stated, inputs, files, dataset)}
    lacking = cameras.keys() - stated.keys() - set(options.cameras.values())
    unread = stated.keys() - cameras.keys()
    if given and (lacking or (unread and not is_dataset_contract(given))):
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
    """Return the (height, width) in which the image `key` reached the policy, or None if unknown.

    A Resize transform decides, or else the dataset. config.json comes last, because it may hold a
    base model's size.
    """
    source = files.training.dataset
    transforms = source.image_transforms if source else Transforms()
    for each in transforms.tfs.values() if transforms.enable else ():
        if each.type == "Resize" and each.weight > 0:
            match each.kwargs.get("size"):
                case [int(height), int(width)]:
                    return height, width
            dataset = None  # resized to an unknown size, so the dataset's does not apply
    if dataset and (size := dataset.image_size(files.sources.get(key, key))):
        return size
    _, height, width = files.config.input_features[key].shape
    return None if files.family.pretrained else (height, width)
