"""The model call of OpenVLA and OFT, beside transformers' eager forward and the hardware's floor.

    python benchmarks/openvla_speed.py [--tflops 798 --terabytes-per-second 3.0]
    python benchmarks/openvla_speed.py --small   # checks the script itself; runs on a CPU

Needs no ROS and no download. The weights are random, and take 15 GB of temporary disk. A call goes
from prepared images and prompt on the host to tokens or actions on the host.
"""

import argparse
import math
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers as hf
from openvla_models import INSTRUCTION, SMALL, write_checkpoint
from torch import nn

from vla_ros import load_policy
from vla_ros.policies.openvla.layout import DINO, HEAD, LLAMA, LM_HEAD, PATCHES, SIGLIP, Layout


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


@torch.no_grad()
def measure(kind, layout, options, device, arguments):
    with TemporaryDirectory() as folder:
        write_checkpoint(Path(folder), layout, device)
        policy = load_policy(
            kind, folder, device=device, options={**options, "fast_path": "always"}
        )
    started = time.perf_counter()
    policy.warm_up()
    figures = {"warm-up, s": time.perf_counter() - started}
    views, repeats = len(policy.contract.cameras), arguments.repeats
    frames = np.random.default_rng(0).integers(0, 256, (1, views, 480, 640, 3), dtype=np.uint8)

    def prepare():
        return policy._batch(frames, [INSTRUCTION], np.zeros((1, 8)), policy._decoding)

    given, dtype = prepare(), policy._dtype
    figures["preparing VGA images, ms"] = median_ms(prepare, repeats)
    figures["fast path, ms"] = median_ms(lambda: policy._actions(policy._fast(given)), repeats)
    figures["plain path, ms"] = median_ms(
        lambda: policy._actions(policy._plain_step(given, policy._decoding)), repeats
    )
    policy.release()
    with torch.device(device):
        torch.set_default_dtype(dtype)
        baseline = Baseline(layout).eval()
        torch.set_default_dtype(torch.float32)
    figures["transformers, ms"] = median_ms(lambda: baseline(given), repeats)
    hardware = (arguments.tflops * 1e12, arguments.terabytes_per_second * 1e12)
    figures["floor, ms"] = floor_ms(layout, views, given.ids.shape[1], *hardware)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--tflops", type=float, default=798, help="default: an H100's")
    parser.add_argument(
        "--terabytes-per-second", type=float, default=3.0, help="default: an H100's"
    )
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and not arguments.small:
        parser.error("the full size needs a GPU; --small checks the script without one")
    print(f"On {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}, random weights")
    layout = SMALL if arguments.small else Layout()
    models = [
        ("openvla", layout, {"image_pipeline": "resize"}),
        (
            "openvla-oft",
            replace(layout, head_dimensions=7, proprio_width=8),
            {"images": 2, "chunk": 8},
        ),
    ]
    for kind, model_layout, options in models:
        figures = measure(kind, model_layout, options, device, arguments)
        print(kind, *(f"  {name:<28}{value:8.1f}" for name, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
