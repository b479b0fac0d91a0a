"""Any image-text model that transformers knows, with the config's question."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, ConfigError, InputError, suggest
from vla_ros.planner.decoding import Tokens
from vla_ros.planner.model import Images
from vla_ros.planner.pretrained import pretrained

DEFAULT_CHECKPOINT = "HuggingFaceTB/SmolVLM-Instruct"


class Vlm:
    """A `Model` from a checkpoint that `AutoModelForImageTextToText` loads."""

    def __init__(self, settings: PlannerSettings) -> None:
        self._settings = settings
        name = str(Path(settings.checkpoint or DEFAULT_CHECKPOINT).expanduser())
        self._processor = _processor(name, settings.processor)
        self._tokenizer = self._processor.tokenizer
        self.network = pretrained(AutoModelForImageTextToText, name, settings)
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


def _processor(name: str, changes: dict[str, Any]) -> Any:
    """Return the checkpoint's processor, with `changes` made to its image settings."""
    try:
        processor: Any = AutoProcessor.from_pretrained(name, trust_remote_code=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # the library raises nothing narrower
        raise CheckpointError(f"Cannot load the processor of '{name}': {error}") from error
    if not (hasattr(processor, "image_processor") and hasattr(processor, "tokenizer")):
        raise CheckpointError(f"'{name}' is not a model of images and text.")
    known = processor.image_processor.to_dict()
    # SmolVLM would enlarge each view and cut it into 17 tiles.
    defaults = {"do_image_splitting": False} if "do_image_splitting" in known else {}
    for key in changes.keys() - known.keys():
        raise ConfigError(f"The image processor has no setting '{key}'. {suggest(key, known)}")
    try:
        processor.image_processor = processor.image_processor.from_dict(known | defaults | changes)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The image processor refuses planner.processor: {error}") from error
    return processor
