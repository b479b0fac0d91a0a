"""The sizes of a model, and from them the name and shape of every tensor that it uses."""

import re
from dataclasses import dataclass, replace

Shapes = dict[str, tuple[int, ...]]

# In pixels: both towers take square images of this side,
IMAGE_SIDE = 224
# and cut them into square patches of this side.
PATCH_SIDE = 14
# Patches along an image's side,
GRID_SIDE = IMAGE_SIDE // PATCH_SIDE
# and in the whole image. Each becomes one of Llama's tokens.
PATCHES = GRID_SIDE**2
# Cells along the side of a frame's summary, which is what a fine-tuned model keeps as history.
SUMMARY_SIDE = 4
# Attention heads in either tower, which the tensors' shapes do not show.
TOWER_HEADS = 16
# Residual blocks in OFT's L1 action head.
HEAD_BLOCKS = 2

# How the checkpoints' names for each part begin.
DINO = "vision_backbone.featurizer."
SIGLIP = "vision_backbone.fused_featurizer."
LLAMA = "language_model.model."
LM_HEAD = "language_model.lm_head.weight"
HEAD = "action_head.model."
PROPRIO = "proprio_projector."
CONTEXT = "context."


@dataclass(frozen=True)
class Tower:
    """A vision transformer. Its features are tapped before the last of its `depth` blocks."""

    width: int
    mlp_width: int
    depth: int

    @property
    def frozen(self) -> int:
        """How many of the first blocks our fine-tuning leaves as they are."""
        return self.depth // 2


@dataclass(frozen=True)
class Llama:
    """The defaults are those of transformers 4.40, on which the published configs rely."""

    hidden_size: int = 4096
    intermediate_size: int = 11008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    vocab_size: int = 32064
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0


@dataclass(frozen=True)
class Context:
    """The layers by which history, joints and sensors reach a fine-tuned model's head.

    Attributes:
        slots, views: Of the history, and cameras in each.
        readings: Values for each slot, other than its frames.
        steps: Of the chunk.
        width: Of the hidden layers.
        cell_width: Of what each cell of a frame's summary is reduced to.
    """

    slots: int
    views: int
    readings: int
    steps: int
    width: int
    cell_width: int

    def shapes(self, features: int, head_width: int) -> Shapes:
        slot = self.views * SUMMARY_SIDE**2 * self.cell_width + self.readings
        shapes = _linear("cell", features, self.cell_width)
        shapes |= _linear("fc1", self.slots * slot, self.width)
        shapes |= _linear("fc2", self.width, self.width) | _linear("fc3", self.width, head_width)
        shapes["steps.weight"] = (self.steps, self.width)
        return {CONTEXT + name: shape for name, shape in shapes.items()}


@dataclass(frozen=True)
class Layout:
    """By default the 7B model. A zero `head_dimensions` or `proprio_width` means no such part."""

    dino: Tower = Tower(1024, 4096, 24)
    siglip: Tower = Tower(1152, 4304, 27)
    llama: Llama = Llama()
    film: bool = False
    head_dimensions: int = 0
    proprio_width: int = 0
    context: Context | None = None

    def backbone(self) -> "Layout":
        """Return the towers, the projector and Llama alone."""
        return replace(self, head_dimensions=0, proprio_width=0, context=None)

    def shapes(self) -> Shapes:
        width, seen = self.llama.hidden_size, self.dino.width + self.siglip.width
        shapes = self._tower_shapes(DINO, self.dino) | self._tower_shapes(SIGLIP, self.siglip)
        shapes |= _linear("projector.fc1", seen, 4 * seen)
        shapes |= _linear("projector.fc2", 4 * seen, width) | _linear("projector.fc3", width, width)
        shapes |= self._llama_shapes()
        if self.proprio_width:
            shapes |= _linear(f"{PROPRIO}fc1", self.proprio_width, width)
            shapes |= _linear(f"{PROPRIO}fc2", width, width)
        if dimensions := self.head_dimensions:
            shapes |= _norm(f"{HEAD}layer_norm1", dimensions * width)
            shapes |= _linear(f"{HEAD}fc1", dimensions * width, width)
            for block in range(HEAD_BLOCKS):
                shapes |= _norm(f"{HEAD}mlp_resnet_blocks.{block}.ffn.0", width)
                shapes |= _linear(f"{HEAD}mlp_resnet_blocks.{block}.ffn.1", width, width)
            shapes |= _norm(f"{HEAD}layer_norm2", width) | _linear(f"{HEAD}fc2", width, dimensions)
        if self.context:
            shapes |= self.context.shapes(seen, width)
        return shapes

    def is_unused(self, name: str) -> bool:
        """Whether checkpoints store this tensor although it never affects the output."""
        for prefix, tower in ((DINO, self.dino), (SIGLIP, self.siglip)):
            if re.match(rf"{prefix}(norm|attn_pool|blocks\.{tower.depth - 1})\.", name):
                return True
        return name.endswith("rotary_emb.inv_freq")

    def _tower_shapes(self, prefix: str, tower: Tower) -> Shapes:
        width = tower.width
        shapes: Shapes = {
            "patch_embed.proj.weight": (width, 3, PATCH_SIDE, PATCH_SIDE),
            "patch_embed.proj.bias": (width,),
            "pos_embed": (1, PATCHES, width),
        }
        block = _norm("norm1", width) | _norm("norm2", width)
        block |= _linear("attn.qkv", width, 3 * width) | _linear("attn.proj", width, width)
        block |= _linear("mlp.fc1", width, tower.mlp_width)
        block |= _linear("mlp.fc2", tower.mlp_width, width)
        if prefix == DINO:
            shapes |= {"cls_token": (1, 1, width), "reg_token": (1, 4, width)}
            block |= {"ls1.scale_factor": (width,), "ls2.scale_factor": (width,)}
        if self.film:
            block |= _linear("scale", self.llama.hidden_size, width)
            block |= _linear("shift", self.llama.hidden_size, width)
        for index in range(tower.depth - 1):
            shapes |= {f"blocks.{index}.{name}": shape for name, shape in block.items()}
        return {prefix + name: shape for name, shape in shapes.items()}

    def _llama_shapes(self) -> Shapes:
        width, inner = self.llama.hidden_size, self.llama.intermediate_size
        layer: Shapes = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
        layer |= {"mlp.gate_proj": (inner, width), "mlp.up_proj": (inner, width)}
        layer |= {"mlp.down_proj": (width, inner)}
        layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
        shapes: Shapes = {f"{LLAMA}embed_tokens.weight": (self.llama.vocab_size, width)}
        for index in range(self.llama.num_hidden_layers):
            shapes |= {f"{LLAMA}layers.{index}.{n}.weight": shape for n, shape in layer.items()}
        return shapes | {f"{LLAMA}norm.weight": (width,), LM_HEAD: (self.llama.vocab_size, width)}


def _linear(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def _norm(name: str, width: int) -> Shapes:
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}
