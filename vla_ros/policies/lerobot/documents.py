"""The parts of LeRobot's JSON files that are read without LeRobot."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from vla_ros.contract import ChunkLength, Ensemble, History
from vla_ros.errors import CheckpointError
from vla_ros.schema import explaining

# LeRobot's names for the two features.
STATE = "observation.state"
ACTION = "action"
# A larger JSON file is refused, so that a wrong one cannot fill the memory.
_MAX_BYTES = 16 << 20
_Document = TypeVar("_Document")


def read_document(path: Path, schema: type[_Document]) -> _Document:
    """Parse a JSON file as `schema`, or raise CheckpointError with what is wrong in it."""
    try:
        if (size := path.stat().st_size) > _MAX_BYTES:
            raise CheckpointError(f"{path} has {size} bytes; the limit is {_MAX_BYTES}.")
        with explaining(f"{path} is not as LeRobot writes it", CheckpointError):
            return TypeAdapter(schema).validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise CheckpointError(f"Cannot read {path}: {error}") from error


def _flattened(names: Any) -> Any:
    """Older datasets group their names, as {"motors": [...]}, and some number them."""
    if not isinstance(names, dict):
        return names
    if all(isinstance(group, list) for group in names.values()):
        return [name for group in names.values() for name in group]
    return sorted(names, key=lambda name: names[name] if isinstance(names[name], int) else 0)


Names = Annotated[tuple[Any, ...] | None, BeforeValidator(_flattened)]
Shape = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], Field(min_length=1)]


class Feature(BaseModel):
    type: str
    shape: Shape


class PolicyConfig(BaseModel, extra="allow"):
    """config.json."""

    type: str
    input_features: dict[str, Feature]
    output_features: dict[str, Feature]
    normalization_mapping: dict[str, str] = {}
    n_obs_steps: History = 1
    n_action_steps: Annotated[ChunkLength, BeforeValidator(lambda n: 1 if n is None else n)] = 1
    action_chunk_size: ChunkLength | None = None
    chunk_size: ChunkLength | None = None
    temporal_ensemble_coeff: Ensemble | None = None
    max_state_dim: int | None = None
    max_action_dim: int | None = None
    action_feature_names: Names = None
    adapt_to_pi_aloha: bool = False
    use_peft: bool = False
    use_relative_actions: bool = False
    pretrained_path: str | None = None


class StepConfig(BaseModel):
    enabled: bool = True
    features: Any = {}
    norm_map: dict[str, str] = {}
    normalize_min_max: bool = False  # GR00T's steps have this in place of a norm_map
    device: Any = None
    normalize_observation_keys: list[str] | None = None
    rename_map: dict[str, str] = {}
    trust_remote_code: bool | None = None


class Step(BaseModel):
    registry_name: str = ""
    class_path: str = Field(default="", alias="class")
    config: StepConfig = StepConfig()
    state_file: str = ""


class Pipeline(BaseModel):
    """policy_preprocessor.json or policy_postprocessor.json."""

    steps: list[Step]

    def find(self, name: str) -> Step | None:
        return next((step for step in self.steps if step.registry_name == name), None)

    def normaliser(self, usual_name: str) -> Step | None:
        """Return the step that holds the statistics. Some families have one of their own."""
        own = (step for step in self.steps if step.config.norm_map or step.config.normalize_min_max)
        return self.find(usual_name) or next(own, None)


class Transform(BaseModel):
    type: str = ""
    weight: float = 1.0
    kwargs: dict[str, Any] = {}


class Transforms(BaseModel):
    enable: bool = False
    tfs: dict[str, Transform] = {}


class DatasetSource(BaseModel):
    image_transforms: Transforms = Transforms()
    repo_id: str | list[str] = ""
    root: str | None = None
    subfolder: str | None = None


class TrainConfig(BaseModel):
    """train_config.json."""

    dataset: DatasetSource | None = None
    rename_map: dict[str, str] = {}


class Column(BaseModel):
    shape: tuple[int, ...]
    names: Names = None


class DatasetInfo(BaseModel):
    """A dataset's meta/info.json."""

    fps: float = Field(ge=0.1, le=1000)
    features: dict[str, Column]


class Motor(BaseModel):
    """An entry of a robot's calibration file. Ranges are in the servo's steps."""

    range_min: int
    range_max: int
    drive_mode: bool = False
