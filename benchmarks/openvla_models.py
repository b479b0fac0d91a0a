"""OpenVLA checkpoints with random weights, written without a download."""

import json
import math
import re
import zlib
from collections import defaultdict

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from vla_ros.policies.openvla.actions import ACTION_TOKENS
from vla_ros.policies.openvla.layout import GRID_SIDE, LM_HEAD, SIGLIP, Layout, Llama, Tower

SMALL = Layout(Tower(64, 128, 3), Tower(64, 128, 3), Llama(64, 172, 2, 2))
# With the stand-in tokeniser this makes a prompt of 22 tokens, as a short real one has.
INSTRUCTION = "put the carrot on the plate by me"


def random_tensor(name, shape, device="cpu"):
    tensor = torch.empty(shape, dtype=torch.bfloat16, device=device)
    if len(shape) == 1:
        return tensor.fill_(0.0 if name.endswith("bias") else 1.0)
    tensor.uniform_(-0.03, 0.03)
    if name == LM_HEAD:  # as in a trained model, only action tokens are likely
        tensor[: ACTION_TOKENS.start] = tensor[ACTION_TOKENS.stop :] = 0
    return tensor


def untrained_tensor(name, shape):
    """Return a tensor as a network has it before any training, the same on every machine.

    Positions are waves across the image, as a vision transformer's come to be.
    """
    if len(shape) == 1:
        return torch.full(shape, 0.0 if name.endswith("bias") else 1.0)
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if name.endswith("pos_embed"):
        places = np.indices((GRID_SIDE, GRID_SIDE)).reshape(2, -1).T / GRID_SIDE
        values = np.sin(2 * places @ values[0, :2] + math.pi * values[0, 2])[None]
    elif not name.endswith("embed_tokens.weight"):
        values /= math.sqrt(math.prod(shape[1:]))
    return torch.tensor(values, dtype=torch.float32)


def unused_shape(name, layout):
    """Return the shape of a tensor that published checkpoints store but the model never uses."""
    tower = layout.siglip if name.startswith(SIGLIP) else layout.dino
    if "attn_pool" not in name:
        return layout.shapes().get(re.sub(r"blocks\.\d+", "blocks.0", name), (tower.width,))
    width, part = tower.width, name.split("attn_pool.")[1]
    matrices = {"q": (width, width), "kv": (2 * width, width), "proj": (width, width)}
    matrices |= {"mlp.fc1": (tower.mlp_width, width), "mlp.fc2": (width, tower.mlp_width)}
    layer, _, kind = part.rpartition(".")
    shape = matrices.get(layer, (width,))
    return (1, 1, width) if part == "latent" else shape if kind == "weight" else shape[:1]


def write_shards(folder, layout, weight_map, make=random_tensor):
    """Write each tensor of `weight_map` into its shard, and return the bytes of weights written."""
    shards, shapes, total = defaultdict(list), layout.shapes(), 0
    for name, file in weight_map.items():
        shards[file].append(name)
    for file, names in shards.items():
        tensors = {
            name: make(name, shapes.get(name) or unused_shape(name, layout)).cpu() for name in names
        }
        total += sum(tensor.nbytes for tensor in tensors.values())
        save_file(tensors, folder / file)
        del tensors
    return total


def write_side_files(folder, layout, make=random_tensor):
    """Write the L1 head and the proprio projector, if the layout has them, as OFT does."""
    for part in ("action_head", "proprio_projector"):
        shapes = {name: shape for name, shape in layout.shapes().items() if name.startswith(part)}
        if shapes:
            state = {
                name[len(part) + 1 :]: make(name, shape).cpu() for name, shape in shapes.items()
            }
            torch.save(state, folder / f"{part}--0_checkpoint.pt")


def write_checkpoint(folder, layout, make=random_tensor):
    """Write everything that the loader reads. Tokeniser and statistics are stand-ins.

    `make` gives the tensor for a name and a shape.
    """
    write_side_files(folder, layout, make)
    names = list(layout.backbone().shapes())
    # One tensor of each tower's last block tells the loader its depth.
    names += [
        re.sub(r"blocks\.0", f"blocks.{tower.depth - 1}", name)
        for name in names
        if name.endswith("blocks.0.norm1.bias")
        for tower in [layout.siglip if name.startswith(SIGLIP) else layout.dino]
    ]
    weight_map = {name: f"model-{index // 100}.safetensors" for index, name in enumerate(names)}
    write_shards(folder, layout, weight_map, make)

    bounds = {
        part: {"q01": [-1] * n, "q99": [1] * n} for part, n in (("action", 7), ("proprio", 8))
    }
    files = {
        "model.safetensors.index.json": {"weight_map": weight_map},
        "dataset_statistics.json": {"random": bounds},
        "preprocessor_config.json": {
            "tvf_normalize_params": [{"mean": [0.5] * 3, "std": [0.5] * 3}] * 2
        },
        "config.json": {
            "model_type": "openvla",
            "vision_backbone_id": "dinosiglip-vit-so-224px",
            "image_resize_strategy": "resize-naive",
            "n_action_bins": 256,
            "text_config": vars(layout.llama),
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    tokenizer = Tokenizer(models.WordLevel({"<unk>": 0, "<s>": 1}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
