"""Which of a checkpoint's input features are fed, from where, and which are refused."""

from dataclasses import dataclass

from vla_ros import contract
from vla_ros.errors import CheckpointError, ConfigError, suggest
from vla_ros.policies.lerobot.dataset import Dataset
from vla_ros.policies.lerobot.documents import ACTION, STATE
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.options import LeRobotOptions

# The feature in which `vla-ros export` writes the force.
FORCE = "observation.force"
_SENSORS = "observation.sensors."
# The only vector beside the state that ACT and Diffusion read. Force can be renamed to it.
ENVIRONMENT = "observation.environment_state"


@dataclass(frozen=True)
class Inputs:
    """The features that the model is given.

    Attributes:
        cameras: The robot's camera for each image feature.
        widths: Of each vector feature. The state's includes any sensors that are appended to it.
        sensors: The feature of each sensor that is an input of its own, by the sensor's name.
    """

    cameras: dict[str, str]
    widths: dict[str, int]
    sensors: dict[str, str]

    @property
    def state_width(self) -> int:
        """0 if the policy takes no state."""
        return self.widths.get(STATE, 0)

    @property
    def force_width(self) -> int:
        """Of the first arm's force as an input of its own; 0 if it is none."""
        return self.widths[self.sensors[contract.FORCE]] if contract.FORCE in self.sensors else 0

    @property
    def sensor_widths(self) -> dict[str, int]:
        """Of each other sensor that is an input of its own."""
        return {n: self.widths[key] for n, key in self.sensors.items() if n != contract.FORCE}


def choose_inputs(
    files: CheckpointFiles, dataset: Dataset | None, options: LeRobotOptions
) -> Inputs:
    """Decide which of the checkpoint's input features are fed, and by which of the robot's cameras.

    Raises CheckpointError or ConfigError for a feature that a robot cannot supply, that lacks its
    statistics, or that is listed but never read and not named in the option `ignore`.
    """
    config = files.config
    features = {k: f for k, f in config.input_features.items() if ".empty_camera_" not in k}
    aliases = _aliases(files, list(features))
    ignored = {_feature(name, aliases, "ignore") for name in options.ignore}
    images = [key for key, feature in features.items() if feature.type == "VISUAL"]
    trained_cameras = _cameras_in_training(files, dataset, images)
    widths: dict[str, int] = {}
    fed = []
    for key, feature in features.items():
        if key in images:
            needed = not files.family.pretrained or key in trained_cameras
            read = needed or (not trained_cameras and key not in ignored)
        elif not files.family.known:  # whether it reads a sensor is measured once it is loaded
            needed = key == STATE
            offered = key == ENVIRONMENT or _sensor_name(files, key)
            read = needed or bool(offered and key not in ignored)
        else:
            environment = key == ENVIRONMENT and feature.type == "ENV" and files.family.environment
            needed = read = key == STATE or environment
        if needed and key in ignored:
            raise ConfigError(f"The option ignore names {key}, but the policy depends on it.")
        if not read and key not in images and key not in ignored:
            raise CheckpointError(_unfed_input_message(files, key))
        if read:
            fed.append(key)
            width = _width(files, key)
            if key == STATE:
                _check_groots_state(files, width)
            files.inputs.check(key, feature.type, width, files.declared_modes)
            if key not in images:
                widths[key] = width
    files.outputs.check(ACTION, "ACTION", files.action_width, files.declared_modes)
    _check_max_width(STATE, widths.get(STATE, 0), "max_state_dim", config.max_state_dim)
    _check_max_width(ACTION, files.action_width, "max_action_dim", config.max_action_dim)
    if ENVIRONMENT in widths and not _is_force(files, dataset, widths[ENVIRONMENT]):
        raise CheckpointError(
            f"The policy reads {ENVIRONMENT}, which a robot does not have. Only {FORCE} renamed "
            "to it can be fed. Train without it."
        )
    cameras = _cameras(files, [key for key in fed if key in images], options.cameras)
    sensors = {_sensor_name(files, key) or contract.FORCE: key for key in widths if key != STATE}
    return Inputs(cameras, widths, sensors)


def _sensor_name(files: CheckpointFiles, key: str) -> str:
    """Return the sensor whose column of an export a feature is, or "" for any other."""
    source = files.sources.get(key, key)
    if source == FORCE:
        return contract.FORCE
    return source.removeprefix(_SENSORS) if source.startswith(_SENSORS) else ""


def _short(key: str) -> str:
    return key.removeprefix("observation.").removeprefix("images.")


def _aliases(files: CheckpointFiles, keys: list[str]) -> dict[str, str]:
    """Map each name that a user may give, the policy's or the dataset's, to the feature's key."""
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
    """Return the image features that training really supplied.

    A fine-tuned model's config keeps its base's cameras, so the dataset or its statistics decide.
    """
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


def _check_groots_state(files: CheckpointFiles, width: int) -> None:
    scaled = files.inputs.width(STATE) or width
    if files.config.type == "groot" and files.relative and scaled < width:
        raise CheckpointError(
            f"With use_relative_actions, LeRobot scaled only the first {scaled} of this GR00T's "
            f"{width} state values. It clipped the rest, such as force, to between 0 and 1. Train "
            "it without relative actions, or on a state of joints alone."
        )


def _check_max_width(key: str, width: int, setting: str, cap: int | None) -> None:
    if cap is not None and width > cap:
        raise CheckpointError(
            f"{key} has {width} values, but the policy has room for {cap} ({setting}). Train on "
            f"fewer, such as fewer force features, or with a larger {setting}."
        )


def _is_force(files: CheckpointFiles, dataset: Dataset | None, width: int) -> bool:
    if files.sources.get(ENVIRONMENT) == FORCE:
        return True
    source = files.sources.get(ENVIRONMENT, ENVIRONMENT)
    if source.startswith(_SENSORS):  # another arm's force has the same axes
        return False
    names = dataset.names(source, width) if dataset else None
    return bool(names and names[0].endswith(".fx"))


def _unfed_input_message(files: CheckpointFiles, key: str) -> str:
    if files.family.known:
        return unread_input_message(files, key)
    source = files.sources.get(key, key)
    return (
        f"The checkpoint lists {source} as an input, which cannot be fed: a robot gives cameras, "
        "joints, and the sensors of `vla-ros export`. lerobot-train lists every observation "
        f"column, so if the policy never read it, give the option ignore={source}."
    )


def unread_input_message(files: CheckpointFiles, key: str) -> str:
    source = files.sources.get(key, key)
    remedy = ""
    if name := _sensor_name(files, key):
        remedy = (
            f" To feed it, train on `vla-ros export --in-state {name}`: see 'Force' in "
            "docs/reference/back-ends.md."
        )
    return (
        f"The checkpoint lists {source} as an input, but a LeRobot '{files.config.type}' policy "
        "never reads it, in training or here: lerobot-train lists every observation column. To "
        f"run the policy without it, as it was trained, give the option ignore={source}.{remedy}"
    )


def _cameras(files: CheckpointFiles, keys: list[str], named: dict[str, str]) -> dict[str, str]:
    if not keys:
        raise CheckpointError(
            f"The policy in {files.folder} takes no image, but a robot is sampled at a camera's "
            "frames. Train it with one."
        )
    aliases = _aliases(files, keys)
    cameras = {
        _feature(policy_name, aliases, "cameras"): robot_name
        for policy_name, robot_name in named.items()
    }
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
