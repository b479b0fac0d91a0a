"""What our OpenVLA is timed beside: transformers' eager forward, and the hardware's floor."""

import math
import time
from statistics import median

import torch
import transformers as hf
from torch import nn

from vla_ros.policies.openvla.layout import DINO, HEAD, LLAMA, LM_HEAD, PATCHES, SIGLIP


class Baseline(nn.Module):
    """The same sizes from transformers' own classes, run as the upstream code runs them."""

    def __init__(self, layout):
        super().__init__()
        dino, siglip, width = layout.dino, layout.siglip, layout.llama.hidden_size
        shared = {"num_attention_heads": 16, "image_size": 224, "patch_size": 14}
        self.dino = hf.Dinov2WithRegistersModel(
            hf.Dinov2WithRegistersConfig(
                hidden_size=dino.width, num_hidden_layers=dino.depth, **shared
            )
        )
        self.siglip = hf.SiglipVisionModel(
            hf.SiglipVisionConfig(
                hidden_size=siglip.width,
                intermediate_size=siglip.mlp_width,
                num_hidden_layers=siglip.depth,
                vision_use_head=False,
                **shared,
            )
        )
        seen = dino.width + siglip.width
        sizes = [(seen, 4 * seen), (4 * seen, width), (width, width)]
        self.projector = nn.ModuleList(nn.Linear(*size) for size in sizes)
        self.llama = hf.LlamaForCausalLM(hf.LlamaConfig(**vars(layout.llama)))
        self.head = None
        if layout.head_dimensions:
            sizes = [(7 * width, width), (width, width), (width, width), (width, 7)]
            self.head = nn.Sequential(*(nn.Linear(*size) for size in sizes))

    @classmethod
    def on(cls, device, dtype, layout):
        """Build it there at once: in float32 the 7B model would not fit on every GPU."""
        torch.set_default_dtype(dtype)
        try:
            with device:
                return cls(layout).eval()
        finally:
            torch.set_default_dtype(torch.float32)

    def forward(self, given):
        device, dtype = self.llama.device, self.llama.dtype
        pixels = (given.images[0].to(device).permute(0, 3, 1, 2) / 127.5 - 1).to(dtype)
        towers = (tower(pixels, output_hidden_states=True) for tower in (self.dino, self.siglip))
        x = torch.cat([tower.hidden_states[-2][:, -PATCHES:] for tower in towers], dim=2)
        for index, layer in enumerate(self.projector):
            x = layer(nn.functional.gelu(x) if index else x)
        text = self.llama.get_input_embeddings()(given.ids.to(device))
        x = torch.cat([text[:, :1], x.flatten(0, 1)[None], text[:, 1:]], dim=1)
        if self.head is None:
            settings = {
                "min_new_tokens": 7,
                "max_new_tokens": 7,
                "do_sample": False,
                "pad_token_id": 0,
            }
            return self.llama.generate(inputs_embeds=x, **settings).cpu()
        x = nn.functional.pad(x, (0, 0, 0, 58))  # proprioception, 56 values and the end token
        mask = torch.ones(1, 1, x.shape[1], x.shape[1], dtype=torch.bool, device=device)
        hidden = self.llama.model(inputs_embeds=x, attention_mask=mask).last_hidden_state
        return self.head(hidden[:, -58:-2].reshape(8, -1)).cpu()


def floor_ms(layout, views, prompt, flops, bandwidth):
    """Each pass takes its matrix arithmetic or one reading of its weights, whichever is longer."""
    shapes = layout.shapes()

    def one_pass(prefixes, tokens):
        count = sum(
            math.prod(s) for n, s in shapes.items() if n.startswith(prefixes) and len(s) > 1
        )
        return 1e3 * max(2 * count * tokens / flops, 2 * count / bandwidth)

    layers, seen = f"{LLAMA}layers", views * PATCHES
    total = one_pass((DINO, SIGLIP, "projector"), seen)
    if layout.head_dimensions:
        return total + one_pass(layers, seen + prompt + 58) + one_pass(HEAD, 8)
    return (
        total + one_pass(layers, seen + prompt) + 6 * one_pass(layers, 1) + 7 * one_pass(LM_HEAD, 1)
    )


def median_ms(call, repeats):
    times = []
    for _ in range(3 + repeats):
        started = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - started))
    return median(times[3:])


def hardware_rates(device, dtype, side):
    """Return the operations a second of a large product, and the bytes a second of a copy."""
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    source = torch.empty(8 * side * side, device=device, dtype=dtype)
    target, turns = torch.empty_like(source), 4

    def seconds(work):
        # Reading a value waits for the device.
        return median_ms(lambda: [work() for _ in range(turns)][-1].view(-1)[0].item(), 5) / 1e3

    flops = turns * 2 * side**3 / seconds(lambda: matrix @ matrix)
    return flops, turns * 2 * source.nbytes / seconds(lambda: target.copy_(source))
