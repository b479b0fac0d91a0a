"""What a checkpoint's files do not say, settled from the options, the preset and the files."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from pydantic import BeforeValidator, Field

from vla_ros.contract import Action, Camera, ChunkLength, Contract
from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.policies.libero import in_trained_scene
from vla_ros.policies.loading import Options
from vla_ros.policies.openvla import pairing
from vla_ros.policies.openvla.actions import Bounds, choose_key
from vla_ros.policies.openvla.layout import Layout
from vla_ros.policies.openvla.network import Decoding
from vla_ros.policies.openvla.weights import Storage
from vla_ros.policies.presets import Preset, check_gives_state
from vla_ros.schema import Schema, explaining
from vla_ros.step_sizes import check_step_sizes

_DTYPE_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
# Steps in a chunk of verl's discrete variant, assumed when no preset or option says.
_VERL_CHUNK = 8


class OpenVlaOptions(Schema):
    """docs/reference/back-ends.md describes each."""

    unnorm_key: str = ""
    image_pipeline: Literal["plain", "resize", "crop", "verl"] | None = None
    images: int | None = Field(default=None, ge=1, le=6)
    chunk: ChunkLength | None = None
    trained_chunk: ChunkLength | None = None
    bounds: Literal["quantile", "minmax"] | None = None
    attention: Literal["causal", "bidirectional"] | None = None
    temperature: float = Field(default=0.0, ge=0)
    dtype: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"],
        BeforeValidator(lambda name: _DTYPE_NAMES.get(name, name)),
    ] = "auto"
    quantize: Literal["none", "int8"] = "none"
    fast_path: Literal["auto", "always", "never"] = "auto"
    base: str = ""

    @classmethod
    def parse(cls, options: Options) -> "OpenVlaOptions":
        with explaining("Bad option for the policy"):
            return cls.model_validate(dict(options))

    def storage(self, device: torch.device) -> Storage:
        dtype = None  # a CPU keeps each tensor as it is in the files, and computes in float32
        if self.dtype != "auto" or device.type != "cpu":
            dtype = torch.bfloat16 if self.dtype == "auto" else getattr(torch, self.dtype)
        return Storage(device, dtype, self.quantize == "int8")


@dataclass(frozen=True, eq=False)
class Scaling:
    """The bounds of the dataset `key`. `proprio` is None for a model without proprioception."""

    key: str
    action: Bounds
    proprio: Bounds | None


@dataclass(frozen=True)
class Settings:
    """Everything but the files that decides how a checkpoint is run.

    Attributes:
        options: The user's, which come before the preset's.
        preset: What the actions mean, if that is known.
        parallel: True for `openvla-oft`, and false for `openvla`.
        folder_contract: The checkpoint's own contract file, if that serves as the preset.
        fine_tuned: False for a base model.
    """

    options: OpenVlaOptions
    preset: Preset | None
    parallel: bool
    folder_contract: Contract | None
    fine_tuned: bool

    @property
    def image_pipeline(self) -> str:
        # Upstream fine-tunes on random crops unless it is told not to, and pretrains without them.
        if self.fine_tuned:
            return self.options.image_pipeline or "crop"
        return self._setting("image_pipeline", "plain")

    def scaling(self, statistics: dict[str, Any], layout: Layout) -> Scaling:
        """Return the bounds of the chosen dataset, checked against the model's widths."""
        preferred = self.preset.options.get("unnorm_key", "") if self.preset else ""
        key = choose_key(statistics, self.options.unnorm_key, preferred)
        if self.preset:
            pairing.check_dataset(self.preset, key, len(statistics))
        kind = self._setting("bounds", "")
        from_file = self.preset is not None and not self.preset.name
        if from_file and not kind and layout.head_dimensions == pairing.ALOHA_DIMENSIONS:
            raise ConfigError(
                "Upstream scales ALOHA's 14 values by their minimum and maximum, and others by "
                "quantiles, and the checkpoint does not say which. Set the option bounds to "
                "minmax or quantile."
            )
        kind = kind or "quantile"
        action = Bounds.read(statistics, key, "action", kind)
        proprio = Bounds.read(statistics, key, "proprio", kind) if layout.proprio_width else None
        for bounds, width in ((action, layout.head_dimensions), (proprio, layout.proprio_width)):
            if bounds and width and len(bounds.low) != width:
                raise CheckpointError(
                    f"The statistics of '{key}' have {len(bounds.low)} values where the model has "
                    f"{width}. Check unnorm_key."
                )
        return Scaling(key, action, proprio)

    def decoding(self, layout: Layout, scaling: Scaling) -> Decoding:
        """Return how to decode the model's steps, or raise if the files disagree."""
        options, dimensions = self.options, len(scaling.action.low)
        if not self.parallel:
            if layout.head_dimensions or layout.proprio_width or layout.film:
                raise ConfigError(
                    "This checkpoint has OFT's extra files; use the policy openvla-oft."
                )
            several = max(options.chunk or 1, options.trained_chunk or 1, options.images or 1) > 1
            if several or options.attention == "bidirectional":
                raise ConfigError(
                    "openvla takes one image and gives one step, with causal attention. "
                    "For more, use the policy openvla-oft."
                )
            return Decoding("autoregressive", 1, dimensions, options.temperature)
        if not (self.fine_tuned or layout.head_dimensions):
            raise ConfigError(
                "This is a base model, which was trained to give one token at a time. Use the "
                "policy openvla. If it was fine-tuned, add its dataset_statistics.json."
            )
        extras = layout.proprio_width or layout.film
        if extras and not layout.head_dimensions and not options.attention:
            part = "a proprio projector" if layout.proprio_width else "FiLM weights"
            raise CheckpointError(
                f"The checkpoint has {part} but no action_head--*_checkpoint.pt, so it is probably "
                "incomplete. Add that file or, if the model does give discrete tokens, set the "
                "option attention to causal or bidirectional."
            )
        if layout.head_dimensions and options.temperature:
            raise ConfigError("An L1 head has no tokens to sample; remove the option temperature.")
        if layout.head_dimensions and not (options.chunk or options.trained_chunk or self.preset):
            raise ConfigError(
                "An OFT checkpoint does not record its chunk length, and a wrong one runs without "
                "an error. Give a preset, or the option chunk."
            )
        usual = self.preset.contract.action.chunk_length if self.preset else _VERL_CHUNK
        chunk = options.chunk or options.trained_chunk or int(self._setting("chunk", str(usual)))
        if layout.head_dimensions:
            if self.preset and self.preset.contract.action.cartesian:
                check_dimensions(self.preset.contract.action, dimensions)
            self._check_chunk(chunk, pairing.upstream_chunk(scaling.key, dimensions))
        return Decoding(
            options.attention or "bidirectional", chunk, dimensions, options.temperature
        )

    def contract(self, layout: Layout, decoding: Decoding, scaling: Scaling) -> Contract:
        """Return the preset's contract, cut to what this model takes and gives."""
        if self.preset is None:
            return Contract(
                cameras=tuple(Camera(name=f"image_{i}") for i in range(self.options.images or 1)),
                frame_period_ns=1_000_000_000,
                action=Action(space="undeclared", chunk_length=decoding.chunk),
            )
        contract = self.preset.contract
        # Without an L1 head, the published models see only the first camera.
        views = self.options.images or (len(contract.cameras) if layout.head_dimensions else 1)
        if views > len(contract.cameras):
            raise ConfigError(
                f"{views} images are asked for; the preset has {len(contract.cameras)}."
            )
        action = contract.action.model_copy(update={"chunk_length": decoding.chunk})
        if action.cartesian:
            check_dimensions(action, decoding.dimensions)
        if scaling.proprio is None:
            contract = contract.model_copy(update={"state": "joints", "base_position_m": None})
        else:
            check_gives_state(contract)
            if self.preset.name == "libero":
                contract = in_trained_scene(contract, scaling.proprio.low, scaling.proprio.high)
        contract = contract.model_copy(
            update={"cameras": contract.cameras[:views], "action": action}
        )
        check_step_sizes(contract, scaling.action.low, scaling.action.high)
        pairing.check_absolute(contract, scaling.action, scaling.proprio)
        return contract

    def _check_chunk(self, chunk: int, upstream: int | None) -> None:
        """An L1 head attends to the whole chunk, so at another length every step is wrong."""
        own = self.folder_contract.action.chunk_length if self.folder_contract else 1
        # A length of 1 is plain OpenVLA's, left in a contract that was copied from it.
        trained = self.options.trained_chunk or (own if own > 1 else upstream)
        if trained not in (None, chunk):
            raise ConfigError(
                f"The chunk has {chunk} steps, but a checkpoint like this was trained on "
                f"{trained}, and another length changes every action. Set the option chunk to "
                f"{trained} or, if it was trained with NUM_ACTIONS_CHUNK = {chunk}, set the option "
                f"trained_chunk to {chunk}."
            )

    def _setting(self, name: str, default: str) -> str:
        from_preset = self.preset.options.get(name) if self.preset else None
        return str(getattr(self.options, name) or from_preset or default)


def check_dimensions(action: Action, dimensions: int) -> None:
    if action.dimensions != dimensions:
        raise ConfigError(
            f"The checkpoint gives {dimensions} values a step, but the preset's "
            f"{action.space} actions have {action.dimensions} on this robot."
        )
