"""A checkpoint's folder, and what is refused before LeRobot is even imported."""

from pathlib import Path

from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.policies.lerobot.adapter import ADAPTER_CONFIG, Adapter
from vla_ros.policies.lerobot.documents import (
    ACTION,
    Pipeline,
    PolicyConfig,
    TrainConfig,
    read_document,
)
from vla_ros.policies.lerobot.family import family_of
from vla_ros.policies.lerobot.statistics import Normalisation

# Where the checkpoint is, seen from each level of `lerobot-train`'s output folder.
_SUBFOLDERS = (
    ".",
    "pretrained_model",
    "last/pretrained_model",
    "checkpoints/last/pretrained_model",
)
_PROCESSORS = ("policy_preprocessor.json", "policy_postprocessor.json")
# Config keys that make a policy keep state between calls, which is refused.
_MEMORY_FLAGS = ("use_visual_memory", "use_proprioceptive_memory")


def find_files(name: str) -> "CheckpointFiles":
    """Read the checkpoint in a folder, or download the one that has this name on the hub."""
    return CheckpointFiles(find_checkpoint(name, subfolders=("tokenizer", "meta")))


class CheckpointFiles:
    """Reads and checks a checkpoint's JSON files and statistics, but not its weights.

    Args:
        root: A checkpoint, or any folder of `lerobot-train` above one.

    Attributes:
        inputs, outputs: The statistics that normalise observations, and that un-normalise actions.
        sources: The dataset's key for each of the policy's that was renamed in training.
        adapter: The PEFT adapter that it has in place of whole weights, if so.
        history, steps: How many frames one inference takes, and how many actions it gives. For a
            family that is not `known`, they are corrected once the policy has run.
    """

    def __init__(self, root: Path) -> None:
        self.folder = folder_in(root)
        _refuse_nvidias_layout(self.folder)
        self.config = config = read_document(self.folder / "config.json", PolicyConfig)
        self._check_config()
        self.family, self.adapter = family_of(config), self._adapter()
        self.history = config.n_obs_steps if self.family.history else 1
        self.steps = config.chunk_size or config.action_chunk_size or config.n_action_steps
        self.preprocessor, self.postprocessor = map(self._pipeline, _PROCESSORS)
        self.inputs = Normalisation(
            self.folder, self.preprocessor.normaliser("normalizer_processor")
        )
        self.outputs = Normalisation(
            self.folder, self.postprocessor.normaliser("unnormalizer_processor")
        )
        path = self.folder / "train_config.json"
        self.training = read_document(path, TrainConfig) if path.is_file() else TrainConfig()
        step = self.preprocessor.find("rename_observations_processor")
        renamed = (step.config.rename_map if step else {}) or self.training.rename_map
        self.sources = {new: old for old, new in renamed.items()}
        if config.type == "groot":
            self._list_groots_cameras()

    @property
    def action_width(self) -> int:
        return self.config.output_features[ACTION].shape[0]

    @property
    def declared_modes(self) -> dict[str, str]:
        """How the config says that each type of feature is normalised, if processors must do it.

        An unfamiliar family may do it in its network, or in a step that cannot be told by its file.
        """
        return self.config.normalization_mapping if self.family.known else {}

    @property
    def relative(self) -> bool:
        """Whether the model's own actions, and their statistics, count from the state."""
        step = self.preprocessor.find("relative_actions_processor")
        return step.config.enabled if step else self.config.use_relative_actions

    def _adapter(self) -> Adapter | None:
        whole = any(self.folder.glob("model*.safetensors"))
        if (self.folder / ADAPTER_CONFIG).is_file() and (self.config.use_peft or not whole):
            return Adapter(self.folder)
        if self.config.use_peft and not whole:
            raise CheckpointError(
                f"{self.folder} is a PEFT adapter, but has no {ADAPTER_CONFIG}. Copy it again."
            )
        return None

    def _list_groots_cameras(self) -> None:
        """GR00T reads every camera of its dataset, whatever its config lists. All have one size."""
        features = self.config.input_features
        listed = next((each for each in features.values() if each.type == "VISUAL"), None)
        renamed = {old: new for new, old in self.sources.items()}
        for key in sorted(renamed.get(key, key) for key in self.inputs.keys):
            if listed and key.startswith("observation.images."):
                features.setdefault(key, listed)

    def _check_config(self) -> None:
        config = self.config
        for flag in (flag for flag in _MEMORY_FLAGS if getattr(config, flag, False)):
            raise CheckpointError(
                f"{self.folder} was trained with {flag}, a memory that the policy keeps between "
                "calls. Here each inference stands alone: train without it."
            )
        if ACTION not in config.output_features:
            raise CheckpointError(f"{self.folder} has no '{ACTION}' among its output_features.")

    def _pipeline(self, name: str) -> Pipeline:
        path = self.folder / name
        if not path.is_file():
            raise CheckpointError(
                f"{self.folder} has no {name}. If it is from before LeRobot 0.4, convert it: "
                "python -m lerobot.processor.migrate_policy_normalization --pretrained-path "
                f"{self.folder} --output-dir NEW_FOLDER. Otherwise copy the whole folder again."
            )
        pipeline = read_document(path, Pipeline)
        for step in pipeline.steps:
            if not step.registry_name:
                raise CheckpointError(
                    f"{path} asks to import '{step.class_path}'. A checkpoint may not choose code "
                    "to run: only steps in LeRobot's ProcessorStepRegistry are loaded."
                )
            if step.config.trust_remote_code:
                raise CheckpointError(
                    f"{path} sets trust_remote_code for {step.registry_name}. A checkpoint may "
                    "not choose code to run."
                )
        return pipeline


def _refuse_nvidias_layout(folder: Path) -> None:
    config = read_document(folder / "config.json", dict[str, object])
    if "type" not in config and str(config.get("model_type")).lower().startswith("gr00t"):
        raise CheckpointError(
            f"{folder} is a GR00T in NVIDIA's own layout, which does not list a robot's cameras "
            f"and joints. Fine-tune it: lerobot-train --policy.type=groot "
            f"--policy.base_model_path={folder}"
        )


def folder_in(root: Path) -> Path:
    """Return the checkpoint that `root` is, or that lerobot-train last wrote below it."""
    for subfolder in _SUBFOLDERS:
        if (root / subfolder / "config.json").is_file():
            return (root / subfolder).resolve()  # a running trainer moves the link `last`
    raise CheckpointError(
        f"{root} is not a LeRobot checkpoint: it has no config.json, nor has "
        f"{' or '.join(_SUBFOLDERS[1:])} in it."
    )
