"""How far 8-bit and 4-bit weights move an OFT's actions, beside bfloat16's own rounding.

    python benchmarks/openvla_quantization.py CHECKPOINT [--preset P] [--bags FOLDER]

Without --bags the images and the state are random. 4 bits are imitated: Llama's matrices are
rounded to 16 levels, in groups of 32 weights that have their own lowest and highest value.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
from gpu_check_models import observations, percent_off

from vla_ros import load_policy
from vla_ros.config import load_config
from vla_ros.training.loader.samples import read_samples

OBSERVATIONS, GROUP, LEVELS = 100, 32, 16


def in_4_bits(matrix):
    rounded = []
    for group in matrix.float().split(GROUP, dim=1):
        low, high = group.aminmax(dim=1, keepdim=True)
        step = (high - low) / (LEVELS - 1)
        rounded.append((low + ((group - low) / step).round() * step).numpy())
    return np.hstack(rounded)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--preset", default="")
    parser.add_argument("--bags", type=Path, help="of the simulated cell")
    arguments = parser.parse_args()

    def load(**options):
        return load_policy(
            "openvla-oft",
            arguments.checkpoint,
            device="cpu",
            preset=arguments.preset,
            options=options,
        )

    bf16, four_bits = load(dtype="bfloat16"), load(dtype="bfloat16")
    int8 = load(dtype="bfloat16", quantize="int8")
    matrices = four_bits._named_weights().items()
    changed = [(name, in_4_bits(t)) for name, t in matrices if int8._storage.quantizes(name)]
    four_bits.update_weights(changed, partial=True)
    seen = observations(bf16.contract, OBSERVATIONS // 5)
    if arguments.bags:
        bags, config = sorted(arguments.bags.iterdir()), load_config()
        samples = (each for bag in bags for each in read_samples(bag, bf16.contract, config))
        seen = [each.observation for each in islice(samples, 0, 5 * OBSERVATIONS, 5)]

    def actions(policy):
        return np.array([policy.predict(each) for each in seen])

    expected = actions(bf16)
    # A constant part, such as a gripper that stays closed, flatters a share of the size.
    mean = expected.mean(axis=(0, 1))
    for name, policy in {
        "float32": load(dtype="float32"),
        "int8": int8,
        "4 bits": four_bits,
    }.items():
        found = actions(policy)
        print(
            f"{name:<8}actions off bf16's by {percent_off(found, expected):.1f}% of their size, "
            f"and {percent_off(found - mean, expected - mean):.1f}% of their spread"
        )


if __name__ == "__main__":
    main()
