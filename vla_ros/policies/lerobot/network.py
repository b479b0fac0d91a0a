"""Loads a checkpoint's network on the CPU: by LeRobot at first, and for a swap without it."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class
from lerobot.utils.import_utils import register_third_party_plugins

from vla_ros.errors import CheckpointError, VlaRosError
from vla_ros.policies.lerobot.adapter import Adapter
from vla_ros.policies.lerobot.files import CheckpointFiles, folder_in
from vla_ros.policies.lerobot.weights import Layout, WeightFiles, layout_of, verify_adapter

# Config values that are overridden on loading. They avoid downloading weights that the checkpoint
# would overwrite. Real-time chunking is set up later.
_SWITCHED_OFF = {"pretrained_backbone_weights": None, "load_vlm_weights": False, "rtc_config": None}
# The starts of the config's keys that may differ in a swap, because they say how the weights came
# about, and not what is computed with them.
_BOOKKEEPING = (
    *("optimizer_", "scheduler_", "pretrained_", "freeze_", "train_", "compile_", "gradient_"),
    *("device", "repo_id", "push_to_hub", "private", "tags", "license", "dropout", "kl_weight"),
    *("tune_", "use_peft", "load_vlm_weights"),
)


@dataclass(frozen=True)
class Network:
    """A LeRobot policy that is proven to hold a checkpoint's weights.

    Attributes:
        policy: LeRobot's, with any adapter's layers in it.
        saved_config: The values of the checkpoint's config, before any was overridden.
        built: The policy's tensors as LeRobot builds them, without an adapter.
        adapter: The adapter's files, if there is one.
        peft_model: PEFT's wrapper around `policy`, if there is an adapter.
    """

    policy: Any
    saved_config: dict[str, Any]
    built: Layout
    adapter: Adapter | None = None
    peft_model: Any = None

    def can_take_in_place(self, other: "Network") -> bool:
        """Return whether copying the tensors of `other` into this makes it compute the same."""
        ours, theirs = (each.adapter and each.adapter.settings for each in (self, other))
        return ours == theirs and layout_of(self.policy) == layout_of(other.policy)

    def empty_copy(self) -> "Network":
        """Return a copy on the CPU whose weights have no values yet."""
        weights = {id(tensor) for tensor in self.policy.state_dict(keep_vars=True).values()}
        copies: dict[int, Any] = {id(self.adapter): self.adapter, id(self.built): self.built}
        for tensor in self.policy.parameters():
            copies[id(tensor)] = torch.nn.Parameter(torch.empty_like(tensor, device="cpu"), False)
        for tensor in self.policy.buffers():
            copies[id(tensor)] = (
                torch.empty_like(tensor, device="cpu")
                if id(tensor) in weights
                else tensor.to("cpu", copy=True)
            )
        for module in self.policy.modules():  # tokenizers are slow to copy, and never change
            copies |= {id(v): v for v in vars(module).values() if hasattr(type(v), "batch_decode")}
        return copy.deepcopy(self, copies)


def load_network(files: CheckpointFiles, base: str) -> Network:
    """Have LeRobot build and load the policy. `base` overrides an adapter's base model."""
    folder = _weights_folder(files, base)
    weights = WeightFiles(folder)
    with as_our_error(files):
        if not files.family.known:
            _allow_any_family(files)
        config = PreTrainedConfig.from_pretrained(files.folder)
        saved_config = copy.deepcopy(vars(config))
        for key, value in saved_config.items():
            if key in _SWITCHED_OFF:
                setattr(config, key, _SWITCHED_OFF[key])
            elif key.startswith("compile_") and value is True:
                setattr(config, key, False)  # it would compile again for each delay of a chunk
        config.device = "cpu"
        policy = get_policy_class(config.type).from_pretrained(folder, config=config)
        return _finished(Network(policy, saved_config, layout_of(policy)), files, weights)


def load_into(empty: Network, files: CheckpointFiles, base: str) -> Network:
    """Return what `load_network` would, but made from the `empty_copy` of a running network.

    Building a policy is not safe beside one that is serving: transformers sets torch's default
    dtype to the backbone's meanwhile, for every thread. That rounds the other's constants, and the
    chunk that it continues, to bfloat16.
    """
    with as_our_error(files):
        saved_config = vars(PreTrainedConfig.from_pretrained(files.folder))
        for key, value in empty.saved_config.items():
            if not key.startswith(_BOOKKEEPING) and saved_config[key] != value:
                raise CheckpointError(
                    f"{files.folder} has {key} {saved_config[key]}, and the running policy "
                    f"{value}. Restart the node to change it."
                )
        weights = WeightFiles(_weights_folder(files, base))
        policy = empty.peft_model.unload() if empty.adapter else empty.policy
        weights.fill(policy, empty.built)
        return _finished(Network(policy, saved_config, empty.built), files, weights)


def _weights_folder(files: CheckpointFiles, base: str) -> Path:
    return folder_in(files.adapter.find_base(base)) if files.adapter else files.folder


def _allow_any_family(files: CheckpointFiles) -> None:
    if not hasattr(PreTrainedConfig, "trust_remote_code"):
        raise CheckpointError(
            f"LeRobot {version('lerobot')} cannot be told to run no code from the hub for a "
            f"'{files.config.type}' policy. Install a later one."
        )
    if files.config.type not in PreTrainedConfig.get_known_choices():
        register_third_party_plugins()  # the lerobot_policy_* packages that the user installed


def _finished(network: Network, files: CheckpointFiles, weights: WeightFiles) -> Network:
    # The download would have made SmolVLA's backbone bfloat16.
    downloads_vlm = bool(network.saved_config.get("load_vlm_weights"))
    weights.verify(network.policy, restore_dtypes=downloads_vlm)
    if files.adapter:
        from peft import PeftModel

        # It is not merged: most of a small change would be rounded out of bfloat16 weights.
        model = PeftModel.from_pretrained(network.policy, str(files.folder), torch_device="cpu")
        verify_adapter(model, files.folder)
        network = replace(network, adapter=files.adapter, peft_model=model)
    network.policy.eval().requires_grad_(False)
    return network


@contextmanager
def as_our_error(files: CheckpointFiles) -> Iterator[None]:
    """Turn whatever LeRobot raises into a CheckpointError, and keep its prints off stdout."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except VlaRosError:
        raise
    except Exception as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        cure = "If another version saved it, install that one."
        if isinstance(error, ImportError):
            cure = "Install that in the environment that has LeRobot."
        raise CheckpointError(
            f"LeRobot {version('lerobot')} cannot load {files.folder}: {f'{error}{cause}':.1500}\n"
            + cure
        ) from error
