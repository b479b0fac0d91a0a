"""Proves that a model holds a checkpoint's weights: LeRobot's loaders carry on when it does not."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from vla_ros.errors import CheckpointError
from vla_ros.policies.lerobot.adapter import ADAPTER_WEIGHTS
from vla_ros.policies.lerobot.documents import read_document
from vla_ros.policies.torch_policy import check_finite

_WEIGHTS = "model.safetensors"
# Names that LeRobot's loaders translate.
_RENAMED = {"vision_tower.vision_model.": "vision_tower.", ".time_mlp_": ".action_time_mlp_"}
# PaliGemma's output layer and token embedding are tied, so a file may hold only the first.
_HEAD = "paligemma.lm_head."
_EMBEDDING = "paligemma.model.language_model.embed_tokens."


# For each tensor of a model: its shape, its dtype, and the first name that its memory has.
Layout = dict[str, tuple[torch.Size, torch.dtype, str]]


def layout_of(model: torch.nn.Module) -> Layout:
    firsts: dict[tuple[int, torch.Size], str] = {}
    return {
        name: (tensor.shape, tensor.dtype, firsts.setdefault(_memory_key(tensor), name))
        for name, tensor in model.state_dict().items()
    }


class _Index(BaseModel):
    weight_map: dict[str, str]


class WeightFiles:
    """A checkpoint's safetensors files, for comparing with the model that LeRobot loaded.

    Constructing it finds a file that is absent or cut short, before any model is built.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, names = folder, {_WEIGHTS}
        if (
            not (folder / _WEIGHTS).is_file()
            and (index := folder / f"{_WEIGHTS}.index.json").exists()
        ):
            names = set(read_document(index, _Index).weight_map.values())
        self._paths = [folder / name for name in sorted(names)]
        for path in self._paths:
            try:
                with safe_open(path, "pt"):
                    pass
            except (OSError, SafetensorError) as error:
                raise CheckpointError(
                    f"{path} is missing, cut short or damaged ({error}). Copy it again."
                ) from error

    def fill(self, model: torch.nn.Module, layout: Layout) -> None:
        """Give the model new tensors, laid out so, with the files' values. `verify` must follow."""
        tensors = model.state_dict(keep_vars=True)
        for name, (shape, dtype, first) in layout.items():
            tied = first != name
            tensors[name].data = tensors[first].data if tied else torch.empty(shape, dtype=dtype)
        filled = set()
        for saved_name, saved in self._tensors():
            filled.add(name := self._name_in(tensors, saved_name))
            copy = name.replace(_HEAD, _EMBEDDING)
            for target in {name} | ({copy} & tensors.keys() - filled):
                if tensors[target].shape == saved.shape:
                    tensors[target].data.copy_(saved)

    def verify(self, model: torch.nn.Module, *, restore_dtypes: bool) -> None:
        """Refuse unless every tensor of the files is in the model, and every one of it in them.

        With `restore_dtypes`, the model's tensors take the type that they were saved in.
        """
        tensors = model.state_dict(keep_vars=True)
        covered, different = set(), []
        for saved_name, saved in self._tensors():
            name = self._name_in(tensors, saved_name)
            tensor = tensors[name]
            if saved.shape != tensor.shape:
                raise CheckpointError(
                    f"'{saved_name}' in {self._folder} has the shape {[*saved.shape]}, but "
                    f"config.json makes it {[*tensor.shape]}. They are not of one checkpoint."
                )
            if saved.is_floating_point():
                check_finite(f"{saved_name}' in '{self._folder}", saved)
            if not _equals(tensor, saved):
                different.append(name)
            elif restore_dtypes and saved.dtype != tensor.dtype:
                tensor.data = saved.to(tensor.device, copy=True)
            covered.add(name)
            copy = name.replace(_HEAD, _EMBEDDING)
            if copy != name and copy in tensors and _equals(tensors[copy], saved):
                covered.add(copy)
        # Of tensors that share their memory, only one is saved.
        loaded = {_memory_key(tensors[name]) for name in covered}
        if missing := [n for n, t in tensors.items() if t.numel() and _memory_key(t) not in loaded]:
            raise CheckpointError(
                f"{self._folder} lacks {len(missing)} of the model's {len(tensors)} weights, among "
                f"them '{missing[0]}'. LeRobot would run with random ones."
            )
        if different:
            raise CheckpointError(
                f"LeRobot did not load {len(different)} of the weights in {self._folder}, among "
                f"them '{different[0]}', and would run with random ones. Use the versions of "
                "lerobot and transformers that trained it."
            )

    def _tensors(self) -> Iterator[tuple[str, torch.Tensor]]:
        for path in self._paths:
            with safe_open(path, "pt") as file:
                yield from ((name, file.get_tensor(name)) for name in file.keys())  # noqa: SIM118

    def _name_in(self, tensors: Mapping[str, torch.Tensor], saved: str) -> str:
        # A base model's file may lack the name of the attribute that LeRobot keeps it in.
        names = [saved, f"model.{saved}", f"_groot_model.{saved}"]
        for old, new in _RENAMED.items():
            names += [name.replace(old, new) for name in names]
        for name in (name for name in names if name in tensors):
            return name
        raise CheckpointError(
            f"{self._folder} has the weight '{saved}', which the model of its config.json has no "
            "place for. Use the versions of lerobot and transformers that trained it."
        )


def verify_adapter(model: Any, folder: Path) -> None:
    """Refuse unless a PeftModel's adapter is exactly the file's. PEFT itself only warns."""
    from peft import get_peft_model_state_dict

    held = get_peft_model_state_dict(model, save_embedding_layers=False)
    saved, whole = load_file(folder / ADAPTER_WEIGHTS), model.state_dict()
    if missing := held.keys() - saved.keys():
        raise CheckpointError(
            f"The adapter {folder} lacks {len(missing)} of its {len(held)} weights, among them "
            f"'{min(missing)}'. PEFT would run without them."
        )
    for name, tensor in saved.items():
        if tensor.is_floating_point():
            check_finite(f"{name}' in '{folder}", tensor)
        loaded = held.get(name, whole.get(name))
        if loaded is None or not _equals(loaded, tensor):
            raise CheckpointError(
                f"PEFT did not load '{name}' of the adapter {folder}. Give it the base model, "
                "and the versions of lerobot and peft, that it was trained with."
            )


def _equals(tensor: torch.Tensor, saved: torch.Tensor) -> bool:
    return torch.equal(tensor, saved.to(tensor.device, tensor.dtype))


def _memory_key(tensor: torch.Tensor) -> tuple[int, torch.Size]:
    return tensor.data_ptr(), tensor.shape
