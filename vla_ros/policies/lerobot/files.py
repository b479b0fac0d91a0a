"""A checkpoint's folder, and what is refused before LeRobot is even imported."""

from dataclasses import dataclass
from pathlib import Path

from vla_ros.errors import CheckpointError
from vla_ros.policies.lerobot.documents import (
    ACTION,
    Pipeline,
    PolicyConfig,
    TrainConfig,
    read_document,
)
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


@dataclass(frozen=True)
class Family:
    """What a policy's code does with its inputs, which its config does not say.

    Attributes:
        history: It takes `n_obs_steps` observations at once.
        environment: It reads `observation.environment_state`.
        pretrained: It pads images and vectors itself and carries on without a camera. Its
            `input_features` are often those of the base model, and not of the dataset.
    """

    history: bool = False
    environment: bool = False
    pretrained: bool = False


FAMILIES = {
    "act": Family(environment=True),
    "diffusion": Family(history=True, environment=True),
    "smolvla": Family(pretrained=True),
    "pi0": Family(pretrained=True),
    "pi05": Family(pretrained=True),
}


class CheckpointFiles:
    """Reads and checks a checkpoint's JSON files and statistics, but not its weights.

    Args:
        root: A checkpoint, or any folder of `lerobot-train` above one.

    Attributes:
        inputs, outputs: The statistics that normalise observations, and that un-normalise actions.
        sources: The dataset's key for each of the policy's that was renamed in training.
    """

    def __init__(self, root: Path) -> None:
        self.folder = _folder_in(root)
        self.config = read_document(self.folder / "config.json", PolicyConfig)
        self.family = self._family()
        self.preprocessor, self.postprocessor = map(self._pipeline, _PROCESSORS)
        self.inputs = Normalisation(self.folder, self.preprocessor.find("normalizer_processor"))
        self.outputs = Normalisation(self.folder, self.postprocessor.find("unnormalizer_processor"))
        path = self.folder / "train_config.json"
        self.training = read_document(path, TrainConfig) if path.is_file() else TrainConfig()
        step = self.preprocessor.find("rename_observations_processor")
        renamed = (step.config.rename_map if step else {}) or self.training.rename_map
        self.sources = {new: old for old, new in renamed.items()}

    @property
    def action_width(self) -> int:
        return self.config.output_features[ACTION].shape[0]

    @property
    def history(self) -> int:
        return self.config.n_obs_steps if self.family.history else 1

    @property
    def steps(self) -> int:
        """How many actions one inference gives."""
        return self.config.chunk_size or self.config.n_action_steps

    @property
    def relative(self) -> bool:
        """Whether the model's own actions, and their statistics, count from the state."""
        step = self.preprocessor.find("relative_actions_processor")
        return step is not None and step.config.enabled

    def _family(self) -> Family:
        config = self.config
        if config.type not in FAMILIES:
            raise CheckpointError(
                f"{self.folder} is a '{config.type}' policy, and this back end runs only "
                f"{', '.join(FAMILIES)}: it has to know which inputs a policy reads. Another "
                "needs a back end of its own (docs/policies.md)."
            )
        if config.use_peft or (self.folder / "adapter_config.json").is_file():
            raise CheckpointError(
                f"{self.folder} is a PEFT adapter, not a whole model. Merge it into its base with "
                "PEFT's merge_and_unload(), save that with use_peft false in a new folder, and "
                "copy the policy_* files and train_config.json there."
            )
        for flag in (flag for flag in _MEMORY_FLAGS if getattr(config, flag, False)):
            raise CheckpointError(
                f"{self.folder} was trained with {flag}, a memory that the policy keeps between "
                "calls. Here each inference stands alone: train without it."
            )
        if ACTION not in config.output_features:
            raise CheckpointError(f"{self.folder} has no '{ACTION}' among its output_features.")
        return FAMILIES[config.type]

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


def _folder_in(root: Path) -> Path:
    for subfolder in _SUBFOLDERS:
        if (root / subfolder / "config.json").is_file():
            return (root / subfolder).resolve()  # a running trainer moves the link `last`
    raise CheckpointError(
        f"{root} is not a LeRobot checkpoint: it has no config.json, nor has "
        f"{' or '.join(_SUBFOLDERS[1:])} in it."
    )
