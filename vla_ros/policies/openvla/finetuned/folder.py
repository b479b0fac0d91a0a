"""The folder that fine-tuning writes: an adapter, a head and a contract, but not the base model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError
from vla_ros.policies.checkpoints import FINE_TUNE_FILE, read_json
from vla_ros.policies.openvla.adapter import Adapter
from vla_ros.policies.openvla.files import CheckpointFiles
from vla_ros.policies.openvla.layout import CONTEXT, HEAD, Context, Layout, Shapes
from vla_ros.policies.openvla.vision import Normalisation
from vla_ros.policies.openvla.weights import Storage
from vla_ros.policies.policy import state_width
from vla_ros.schema import Schema, explaining

_HEAD_FILE = "head.safetensors"


class FineTune(Schema):
    """What neither the contract nor the adapter's config says; stored beside them.

    Attributes:
        base_fingerprint: Recognises the base model, wherever it has moved to.
        context_width: Of the layers that join history, joints and sensors.
        cell_width: Of what each cell of a frame's summary is reduced to.
    """

    version: Literal[1] = 1
    base_fingerprint: str
    context_width: int = Field(ge=1, le=8192)
    cell_width: int = Field(ge=1, le=1024)

    def layout(self, base: Layout, contract: Contract) -> Layout:
        """Return the base's sizes, with a head and a context for this contract."""
        sensors = sum(math.prod(sensor.shape) for sensor in contract.all_sensors)
        context = Context(
            slots=contract.history,
            views=len(contract.cameras),
            readings=state_width(contract) + sensors + 1,
            steps=contract.action.chunk_length,
            width=self.context_width,
            cell_width=self.cell_width,
        )
        return replace(base.backbone(), head_dimensions=contract.action.dimensions, context=context)


def head_shapes(layout: Layout) -> Shapes:
    """Return the tensors that the base model does not have."""
    return {n: shape for n, shape in layout.shapes().items() if n.startswith((HEAD, CONTEXT))}


class FineTunedFiles:
    """Checks that the folder is whole and fits its base, before any of the base's 15 GB is read.

    Args:
        folder: What `write_head` and `write_adapter` wrote into.
        base: The option of that name: where the base model is, if not where it was in training.
    """

    def __init__(self, folder: Path, base: str = "") -> None:
        self.folder, self.contract = folder, Contract.load(folder)
        with explaining(f"Cannot use {folder / FINE_TUNE_FILE}", CheckpointError):
            fine_tune = FineTune.model_validate(read_json(folder, FINE_TUNE_FILE, "fine-tuned"))
        self._check_statistics()
        self._adapter = Adapter(folder)
        self.base = self._adapter.find_base(base)
        self._base = CheckpointFiles(self.base)
        if self._base.fingerprint() != fine_tune.base_fingerprint:
            raise CheckpointError(
                f"{folder} was fine-tuned from other weights than those in {self.base}. Set the "
                "option base to the model that it was trained from."
            )
        self.layout = fine_tune.layout(self._base.layout, self.contract)
        self._adapter.keep_for(self.layout.backbone().shapes(), self.layout.is_unused)
        try:
            self._head = load_file(folder / _HEAD_FILE)
        except (OSError, SafetensorError) as error:
            raise CheckpointError(f"Cannot read {folder / _HEAD_FILE}: {error}") from error
        if {n: tuple(t.shape) for n, t in self._head.items()} != head_shapes(self.layout):
            raise CheckpointError(
                f"{folder / _HEAD_FILE} does not fit the contract beside it. A contract's cameras, "
                "history, joints, sensors and chunk cannot change after training."
            )

    def normalisation(self) -> Normalisation:
        return self._base.normalisation()

    def tensors(self, storage: Storage) -> Iterator[tuple[str, Tensor]]:
        """Yield each tensor that the model uses, one at a time, with the adapter added."""
        for name, tensor in self._base.backbone_tensors():
            yield name, self._adapter.added_to(name, tensor, storage)
        yield from self._head.items()

    def _check_statistics(self) -> None:
        contract = self.contract
        widths = {"state": state_width(contract), "action": contract.action.dimensions}
        widths |= {sensor.key: math.prod(sensor.shape) for sensor in contract.all_sensors}
        for key, width in widths.items():
            found = contract.statistics.get(key)
            if found is None or not len(found.mean) == len(found.scale) == width:
                raise CheckpointError(
                    f"The contract in {self.folder} lacks statistics of {width} values for '{key}'."
                )


def write_head(
    folder: Path, contract: Contract, fine_tune: FineTune, head: Mapping[str, Tensor]
) -> None:
    """Write all but the adapter into `folder`, which must exist."""
    contract.save(folder)
    (folder / FINE_TUNE_FILE).write_text(fine_tune.model_dump_json(indent=1) + "\n", "utf-8")
    (folder / _HEAD_FILE).write_bytes(save({name: tensor.cpu() for name, tensor in head.items()}))
