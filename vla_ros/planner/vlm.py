"""Any image-text model that transformers knows, with the config's question."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, ConfigError, InputError, suggest
from vla_ros.planner.decoding import Tokens
from vla_ros.planner.model import Images
from vla_ros.planner.pretrained import pretrained
from vla_ros.planner.tuned import find_vlm

DEFAULT_CHECKPOINT = "HuggingFaceTB/SmolVLM-Instruct"


class Vlm:
    """A `Model` from a checkpoint that `AutoModelForImageTextToText` loads."""

    def __init__(self, settings: PlannerSettings) -> None:
        self._settings = settings
        name = settings.checkpoint or DEFAULT_CHECKPOINT
        folder, commit = find_vlm(name)
        name = name.partition("@")[0] if commit else str(folder)
        self._processor = _processor(name, commit, settings.processor)
        self._tokenizer = self._processor.tokenizer
        self.network = pretrained(AutoModelForImageTextToText, name, settings, revision=commit)
        layout = self.network.config
        if layout.is_encoder_decoder or hasattr(layout.get_text_config(), "cross_attention_layers"):
            raise CheckpointError(
                f"'{name}' reads images by cross-attention, which vlm cannot run."
            )
        ends = self.network.generation_config.eos_token_id or self._tokenizer.eos_token_id
        self.end_tokens = np.atleast_1d(ends).tolist()
        added = self._tokenizer.added_tokens_decoder.values()
        self._reserved = [token.content for token in added if token.special]

    def prompt(self, images: Images, question: str) -> dict[str, Any]:
        """Return the model's inputs. With several views, each follows its camera's name."""
        views = self._settings.views
        for token in filter(question.__contains__, self._reserved):
            raise InputError(f"the question holds '{token}', which the model takes for a command")
        pictures = [Image.fromarray(image) for image in images]
        content: list[dict[str, Any]] = []
        for index, picture in enumerate(pictures):
            if len(views) > 1:
                content.append({"type": "text", "text": f"{views[index]} view:"})
            content.append({"type": "image", "image": picture})
        content.append({"type": "text", "text": question})
        if self._processor.chat_template:
            inputs = self._processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        else:
            marker = getattr(self._processor, "image_token", "")
            text = "".join(part.get("text", str(marker)) for part in content)
            inputs = self._processor(images=[pictures], text=[text], return_tensors="pt")
        inputs.pop("labels", None)
        return dict(inputs.to(self.network.device, dtype=self.network.dtype))

    def spellings(self, answer: str) -> list[Tokens]:
        """Return the answer in three cases, each with and without a leading space."""
        cases = (answer, answer.capitalize(), answer.lower())
        texts = [space + case for space in ("", " ") for case in cases]
        spelled = self._tokenizer(texts, add_special_tokens=False).input_ids
        return [tuple(ids) for ids in spelled if self._tokenizer.unk_token_id not in ids]

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))


def _processor(name: str, commit: str | None, changes: dict[str, Any]) -> Any:
    """Return the checkpoint's processor, with `changes` made to its image settings."""
    try:
        processor: Any = AutoProcessor.from_pretrained(  # type: ignore[no-untyped-call]
            name, revision=commit, trust_remote_code=False
        )
    except Exception as error:  # the library raises nothing narrower
        raise CheckpointError(f"Cannot load the processor of '{name}': {error}") from error
    if not (hasattr(processor, "image_processor") and hasattr(processor, "tokenizer")):
        raise CheckpointError(f"'{name}' is not a model of images and text.")
    known = processor.image_processor.to_dict()
    # SmolVLM would enlarge each view and cut it into 17 tiles.
    defaults = {"do_image_splitting": False} if "do_image_splitting" in known else {}
    if "max_image_size" in changes.keys() - known.keys():
        raise ConfigError(
            f"'{name}' has no max_image_size, so it takes no --image-side. planner.processor may "
            "have a setting for its size."
        )
    for key in changes.keys() - known.keys():
        raise ConfigError(f"The image processor has no setting '{key}'. {suggest(key, known)}")
    try:
        processor.image_processor = processor.image_processor.from_dict(known | defaults | changes)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The image processor refuses planner.processor: {error}") from error
    if "max_image_size" in changes and hasattr(processor, "image_seq_len"):
        _resize_placeholder(processor, known["max_image_size"], changes["max_image_size"])
    return processor


def _resize_placeholder(processor: Any, usual: dict[str, int], wanted: Any) -> None:
    """SmolVLM's processor would leave room in the prompt for an image of the usual size."""
    token_side = usual["longest_edge"] // isqrt(processor.image_seq_len)
    side = wanted.get("longest_edge", 0) if isinstance(wanted, dict) else 0
    if side <= 0 or side % token_side:
        raise ConfigError(
            f"--image-side, or processor.max_image_size.longest_edge, is {side or wanted}. For "
            f"this model it must be a multiple of {token_side}."
        )
    processor.image_seq_len = (side // token_side) ** 2
