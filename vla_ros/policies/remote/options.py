"""The client's options, and with a preset what they say about a server that has no contract."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from vla_ros.contract import ChunkLength, Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.presets import read_contract
from vla_ros.policies.remote.layouts import OPENPI_PRESETS, Layout, OpenpiPreset
from vla_ros.schema import Number, Schema, explaining

_Timeout = Annotated[Number, Field(gt=0, le=3600)]
_LAYOUT_OPTIONS = {"chunk", "image_keys", "state_keys", "channels"}


class RemoteOptions(Schema):
    """docs/reference/back-ends.md describes each."""

    api_key: str = Field(default="", repr=False)
    timeout_s: _Timeout = 5.0
    first_timeout_s: _Timeout = 120.0
    ca_file: str = ""
    chunk: ChunkLength | None = None
    image_keys: str = ""
    state_keys: str = ""
    channels: Literal["first", "last"] | None = None

    @classmethod
    def parse(cls, options: Mapping[str, object]) -> "RemoteOptions":
        # A validation error quotes the bad value. Made text, the API key cannot cause one.
        key = {"api_key": str(options["api_key"])} if "api_key" in options else {}
        with explaining("Bad option for the policy"):
            return cls.model_validate({**options, **key})

    @property
    def for_openpi(self) -> list[str]:
        """The options given that mean nothing to `vla-ros serve`."""
        return sorted(_LAYOUT_OPTIONS & self.model_fields_set)

    def contract(self, preset: str) -> Contract:
        """Return the contract of a preset's name or file, with the option `chunk` applied."""
        named = OPENPI_PRESETS.get(preset)
        contract = named.contract if named else read_contract(preset, OPENPI_PRESETS)
        length = self.chunk or contract.action.chunk_length
        action = contract.action.model_copy(update={"chunk_length": length})
        return contract.model_copy(update={"action": action})

    def openpi_preset(self, preset: str, contract: Contract) -> OpenpiPreset:
        """Return how to lay out requests to an openpi server, with the options' keys applied."""
        if contract.history > 1 or contract.all_sensors:
            raise ConfigError(
                f"The preset {preset} has a history, force or sensors, but an openpi server is "
                "sent only the newest images and state. Remove them from the file."
            )
        cameras = [camera.name for camera in contract.cameras]
        # openpi's guide to fine-tuning starts from LIBERO's keys.
        usual = dict(zip(cameras, OPENPI_PRESETS["libero"].layout.images.values(), strict=False))
        base = OPENPI_PRESETS.get(preset) or OpenpiPreset(
            contract, Layout(usual, {"observation/state": None})
        )
        paths = _split(self.image_keys) or list(base.layout.images.values())
        if len(paths) != len(cameras) or not all(len(path) <= 2 and all(path) for path in paths):
            raise ConfigError(
                f"The option image_keys needs KEY or MAP:KEY for each of {', '.join(cameras)}, "
                f"between commas; found '{self.image_keys}'."
            )
        state = self._state_parts() or list(base.layout.state.items())
        plain = ["prompt", *(key for key, _ in state), *{p[0] for p in paths if len(p) == 2}]
        used = [*paths, *((key,) for key in plain)]
        for path in (path for path in used if used.count(path) > 1):
            raise ConfigError(f"image_keys and state_keys use the key '{':'.join(path)}' twice.")
        first = self.channels == "first" if self.channels else base.layout.channels_first
        layout = Layout(dict(zip(cameras, paths, strict=True)), dict(state), first)
        return replace(base, contract=contract, layout=layout)

    def _state_parts(self) -> list[tuple[str, int | None]]:
        """Return each key of `state_keys` with its width. None stands for all that is left."""
        parts = _split(self.state_keys)
        for index, (key, *width) in enumerate(parts):
            counted = len(width) == 1 and width[0].isdecimal() and 0 < float(width[0]) < 1000
            if not key or not (counted or (not width and index == len(parts) - 1)):
                raise ConfigError(
                    "The option state_keys is KEY:WIDTH for each part of the state, between "
                    f"commas, where the last needs no width; found '{self.state_keys}'."
                )
        return [(key, int(width[0]) if width else None) for key, *width in parts]


def _split(text: str) -> list[tuple[str, ...]]:
    entries = text.split(",") if text else []
    return [tuple(word.strip() for word in entry.split(":")) for entry in entries]
