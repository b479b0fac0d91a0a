"""Which of a checkpoint's input features are fed, from where, and which are refused."""

from dataclasses import dataclass

from vla_ros.errors import CheckpointError, ConfigError, suggest
from vla_ros.policies.lerobot.dataset import Dataset
from vla_ros.policies.lerobot.documents import ACTION, STATE
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.options import LeRobotOptions

FORCE, ENVIRONMENT = "observation.force", "observation.environment_state"


@dataclass(frozen=True)
class Inputs:
    """The features that the model is given.

    Attributes:
        cameras: The robot's camera for each image feature.
        state_width: Of `observation.state`, with any force in it; 0 if the policy takes none.
        force_width: Of the force as `observation.environment_state`; 0 if the policy takes none.
    """

    cameras: dict[str, str]
    state_width: int
    force_width: int


def choose_inputs(
    files: CheckpointFiles, dataset: Dataset | None, options: LeRobotOptions
) -> Inputs:
    config = files.config
    features = {k: f for k, f in config.input_features.items() if ".empty_camera_" not in k}
    aliases = _aliases(files, list(features))
    ignored = {_feature(name, aliases, "ignore") for name in options.ignore}
    images = [key for key, feature in features.items() if feature.type == "VISUAL"]
    shown = _cameras_in_training(files, dataset, images)
    widths = {STATE: 0, ENVIRONMENT: 0}
    fed = []
    for key, feature in features.items():
        if key in images:
            needed = not files.family.pretrained or key in shown
            read = needed or (not shown and key not in ignored)
        else:
            environment = key == ENVIRONMENT and feature.type == "ENV" and files.family.environment
            needed = read = key == STATE or environment
        if needed and key in ignored:
            raise ConfigError(f"The option ignore names {key}, but the policy depends on it.")
        if not read and key not in images and key not in ignored:
            raise CheckpointError(_unread(files, key))
        if read:
            fed.append(key)
            width = _width(files, key)
            files.inputs.check(key, feature.type, width, config.normalization_mapping)
            widths[key] = width
    files.outputs.check(ACTION, "ACTION", files.action_width, config.normalization_mapping)
    _check_cap(STATE, widths[STATE], "max_state_dim", config.max_state_dim)
    _check_cap(ACTION, files.action_width, "max_action_dim", config.max_action_dim)
    if widths[ENVIRONMENT] and not _is_force(files, dataset, widths[ENVIRONMENT]):
        raise CheckpointError(
            f"The policy reads {ENVIRONMENT}, which a robot does not have. Only {FORCE} renamed "
            "to it can be fed. Train without it."
        )
    cameras = _cameras(files, [key for key in fed if key in images], options.cameras)
    return Inputs(cameras, widths[STATE], widths[ENVIRONMENT])


def _short(key: str) -> str:
    return key.removeprefix("observation.").removeprefix("images.")


def _aliases(files: CheckpointFiles, keys: list[str]) -> dict[str, str]:
    """A feature goes by the policy's name or the dataset's, in full or short."""
    pairs = [(key, key) for key in keys] + [(files.sources.get(key, key), key) for key in keys]
    return {form: key for name, key in pairs for form in (name, _short(name))}


def _feature(name: str, aliases: dict[str, str], option: str) -> str:
    if name not in aliases:
        raise ConfigError(
            f"The option {option} names '{name}', which the policy does not take. "
            + suggest(name, {_short(alias) for alias in aliases})
        )
    return aliases[name]


def _cameras_in_training(
    files: CheckpointFiles, dataset: Dataset | None, images: list[str]
) -> set[str]:
    """A fine-tuned model keeps its base's list of cameras, but has its dataset's statistics."""
    known = set(dataset.info.features) if dataset else files.inputs.keys
    return {key for key in images if {key, files.sources.get(key)} & known}


def _width(files: CheckpointFiles, key: str) -> int:
    feature = files.config.input_features[key]
    image = feature.type == "VISUAL"
    if len(feature.shape) != (3 if image else 1) or (image and feature.shape[0] != 3):
        raise CheckpointError(
            f"The policy's {key} has the shape {list(feature.shape)}. Only RGB images, as "
            "[3, height, width], and plain vectors can be fed."
        )
    if files.family.pretrained and not image:
        return files.inputs.width(key) or feature.shape[0]
    return feature.shape[0]


def _check_cap(key: str, width: int, setting: str, cap: int | None) -> None:
    if cap is not None and width > cap:
        raise CheckpointError(
            f"{key} has {width} values, but the policy has room for {cap} ({setting}). Train on "
            f"fewer, such as fewer force features, or with a larger {setting}."
        )


def _is_force(files: CheckpointFiles, dataset: Dataset | None, width: int) -> bool:
    if files.sources.get(ENVIRONMENT) == FORCE:
        return True
    source = files.sources.get(ENVIRONMENT, ENVIRONMENT)
    if source.startswith("observation.sensors."):  # another arm's force has the same axes
        return False
    names = dataset.names(source, width) if dataset else None
    return bool(names and names[0].endswith(".fx"))


def _unread(files: CheckpointFiles, key: str) -> str:
    source = files.sources.get(key, key)
    cure = " To feed it, see 'Force' in docs/reference/back-ends.md." if source == FORCE else ""
    return (
        f"The checkpoint lists {source} as an input, but a LeRobot '{files.config.type}' policy "
        "never reads it, in training or here: lerobot-train lists every observation column. To "
        f"run the policy without it, as it was trained, give the option ignore={source}.{cure}"
    )


def _cameras(files: CheckpointFiles, keys: list[str], named: dict[str, str]) -> dict[str, str]:
    if not keys:
        raise CheckpointError(
            f"The policy in {files.folder} takes no image, but a robot is sampled at a camera's "
            "frames. Train it with one."
        )
    aliases = _aliases(files, keys)
    cameras = {_feature(theirs, aliases, "cameras"): ours for theirs, ours in named.items()}
    if len(cameras) < len(named):
        raise ConfigError(f"The option cameras names one input twice: {', '.join(named)}.")
    for key in keys:
        name = cameras.setdefault(key, _short(files.sources.get(key, key)))
        if list(cameras.values()).count(name) > 1:
            raise ConfigError(
                f"The camera '{name}' would feed two inputs. Say in the option cameras which "
                f"one feeds {_short(key)}."
            )
    return cameras
