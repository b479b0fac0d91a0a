"""A tiny OpenVLA with untrained weights, which are the same on every machine."""

import runpy

from vla_ros.policies.openvla.layout import Layout, Llama, Tower

from support.paths import ROOT

# Each tower has one block that fine-tuning freezes, and one that it adapts.
LAYOUT = Layout(Tower(16, 24, 3), Tower(32, 40, 3), Llama(16, 24, 2, 2))


def write_base(folder):
    """The fine-tuned samples in test/kept were trained from this, so it must never change."""
    models = runpy.run_path(str(ROOT / "benchmarks/openvla_models.py"))
    models["write_checkpoint"](folder, LAYOUT, models["untrained_tensor"])
    return folder
