"""LoRA on every linear layer of a vision-language model's language part."""

import re
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from vla_ros.errors import CheckpointError
from vla_ros.planner.tuned import ADAPTER_FILE


class Adapter:
    """Changes `network` in place, and freezes all else in it. It starts with no effect.

    It is never merged into the weights. In 16 bits that would round it, and the model that runs
    would not be the one that was calibrated.
    """

    def __init__(self, network: Any, rank: int) -> None:
        decoder = network.get_decoder()
        prefix = next(name for name, module in network.named_modules() if module is decoder)
        layers = [
            f"{prefix}.{name}"
            for name, module in decoder.named_modules()
            if isinstance(module, torch.nn.Linear)
        ]
        if not prefix or not layers:
            raise CheckpointError(f"Cannot find the language part of {type(network).__name__}.")
        # A pattern, because peft would shorten a list to endings that the vision tower has too.
        patterns = {re.sub(r"\d+", r"\\d+", re.escape(name)) for name in layers}
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="|".join(sorted(patterns)))
        self._model = get_peft_model(network, config).eval()

    def save(self, folder: Path) -> None:
        """Write it in peft's layout."""
        save_file(self._tensors(), folder / ADAPTER_FILE)
        self._model.active_peft_config.save_pretrained(str(folder))

    def load(self, folder: Path) -> None:
        """Take the weights that `save` wrote. peft alone would leave missing ones at zero."""
        path = folder / ADAPTER_FILE
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError) as error:
            raise CheckpointError(f"Cannot read {path}: {error}") from error
        found, wanted = (
            {(name, tensor.shape) for name, tensor in each.items()}
            for each in (tensors, self._tensors())
        )
        for name, _ in sorted(found ^ wanted):
            raise CheckpointError(f"{path} does not fit its base model at the tensor '{name}'.")
        set_peft_model_state_dict(self._model, tensors)

    def _tensors(self) -> dict[str, torch.Tensor]:
        return dict(get_peft_model_state_dict(self._model, save_embedding_layers=False))
