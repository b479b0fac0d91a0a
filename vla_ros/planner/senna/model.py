"""Senna's language model, with the views spliced into its prompt."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

from vla_ros.config.planner import PlannerSettings
from vla_ros.errors import CheckpointError, InputError
from vla_ros.planner.decoding import Tokens
from vla_ros.planner.model import Images
from vla_ros.planner.pretrained import pretrained
from vla_ros.planner.senna import files, prompts
from vla_ros.planner.senna.vision import Vision
from vla_ros.policies.checkpoints import find_checkpoint

DEFAULT_CHECKPOINT = "rb93dett/Senna"


class Senna:
    """A `Model` from Senna's released checkpoint."""

    def __init__(self, settings: PlannerSettings) -> None:
        folder = find_checkpoint(settings.checkpoint or DEFAULT_CHECKPOINT, files=files.PATTERNS)
        config, tensors = files.read_config(folder), files.read_tensors(folder)
        self.tokenizer = prompts.read_tokenizer(folder)
        self.end_tokens: Collection[int] = [self.tokenizer.eos_id()]
        self.vision = Vision(config, tensors, settings)
        weights = {name: each for name, each in tensors.items() if not name.endswith("inv_freq")}
        layout = LlamaConfig.from_dict({**config, "model_type": "llama"})
        self.network = pretrained(
            LlamaForCausalLM, None, settings, config=layout, state_dict=weights
        )
        for name in sorted(weights.keys() - self.network.state_dict().keys()):
            raise CheckpointError(f"{folder} has the unexpected tensor '{name}'.")
        self._max_length = config.get("tokenizer_model_max_length") or 2048

    @torch.inference_mode()
    def prompt(self, images: Images, question: str) -> dict[str, Tensor]:
        """Return the model's inputs. The images go under the labels in the order given."""
        ids = torch.tensor(prompts.prompt_ids(self.tokenizer, question), device=self.network.device)
        views = self.vision.tokens(images)
        ids = ids.repeat_interleave(torch.where(ids == prompts.IMAGE_TOKEN, views.shape[1], 1))
        if len(ids) > self._max_length:  # upstream would cut off the question
            raise InputError(f"the prompt has {len(ids)} tokens; the limit is {self._max_length}")
        embeddings = self.network.get_input_embeddings()(ids.clamp(min=0))
        embeddings[ids == prompts.IMAGE_TOKEN] = views.flatten(0, 1)
        return {"inputs_embeds": embeddings[None]}

    def spellings(self, answer: str) -> list[Tokens]:
        return [tuple(self.tokenizer.encode(answer))]

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens)))
