"""What `make gpu-check` does with each model."""

import gc
import itertools
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from openvla_baseline import Baseline, floor_ms, hardware_rates, median_ms
from openvla_models import (
    INSTRUCTION,
    SMALL,
    random_tensor,
    write_checkpoint,
    write_side_files,
)
from PIL import Image

from vla_ros import Contract, load_policy
from vla_ros.policies.openvla import images
from vla_ros.policies.openvla.fast import checked_error
from vla_ros.policies.openvla.files import CheckpointFiles
from vla_ros.policies.openvla.finetuned.frozen_frames import FrozenFrames
from vla_ros.policies.openvla.finetuned.network import Standardiser
from vla_ros.policies.openvla.finetuned.trainable import (
    DEFAULT_LORA_RANK,
    SAMPLES_AT_A_TIME,
    TrainableModel,
)
from vla_ros.policies.openvla.layout import IMAGE_SIDE, LLAMA, Layout
from vla_ros.policies.openvla.network import Blocks, StepInput
from vla_ros.policies.openvla.prompts import Prompter
from vla_ros.policies.policy import blank_observation, flat_sensors

VGA = (640, 480)
# On an H100, from the camera's image to the actions.
TARGETS_MS = {"OpenVLA": 45, "OFT": 18}
MAX_MS_A_VIEW = 2
# What a card of 12 GiB has left beside CUDA's own context.
MAX_INT8_GB = 12
# Rounding stays far below this, and a wrong scale or layout far above.
MAX_INT8_ERROR_PERCENT = 20
# Merging the adapter rounds the weights to bfloat16 again.
MAX_MERGE_ERROR_PERCENT = 5
# The learnt tensors that begin as zero, by the end of their names, and a spread at which they
# matter. A few steps move them so little that a policy which ignored them would pass.
SPREADS = {"lora_b": 0.05, "fc3:weight": 0.5}
SWAPPED = f"{LLAMA}layers.0.mlp.down_proj.weight"
JOINTS = [f"joint_{number}" for number in range(7)]
FINE_TUNED = Contract(
    cameras=[{"name": name, "width": IMAGE_SIDE, "height": IMAGE_SIDE} for name in ("a", "b")],
    state_joints=JOINTS,
    frame_period_ns=66_666_667,
    history=2,
    force={},
    action={"space": "joint_delta", "joints": JOINTS, "chunk_length": 8},
    statistics={
        key: {"mean": [0] * width, "scale": [1] * width}
        for key, width in (("state", 7), ("force", 30), ("action", 7))
    },
)


def require(condition, failure):
    if not condition:
        raise AssertionError(failure)


def percent_off(found, expected):
    return 100 * np.linalg.norm(found - expected) / np.linalg.norm(expected)


def picture(random, size):
    """Return smooth shapes with a camera's noise, which JPEG takes as long over as a photograph."""
    coarse = Image.fromarray(random.integers(0, 256, (12, 16, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))
    return (smooth + random.normal(0, 2, smooth.shape)).clip(0, 255).astype(np.uint8)


def observations(contract, count):
    """Return successive ones: each has a new frame, and its history has those before."""
    random, slots = np.random.default_rng(0), contract.history
    films = {
        camera.name: np.array(
            [
                picture(random, (camera.width or VGA[0], camera.height or VGA[1]))
                for _ in range(count + slots)
            ]
        )
        for camera in contract.cameras
    }
    blank = blank_observation(contract)
    return [
        replace(
            blank,
            instruction=INSTRUCTION,
            images={name: film[start : start + slots] for name, film in films.items()},
            state=random.uniform(-1, 1, (slots, len(contract.state_joints) or 8)),
            force=None
            if blank.force is None
            else np.float32(random.normal(size=blank.force.shape)),
        )
        for start in range(count)
    ]


class Probe:
    """Asks a policy as a robot does, and insists that its step takes the fast path."""

    def __init__(self, policy, calls):
        self.policy, self.observations = policy, observations(policy.contract, calls)
        self._step, policy._step = policy._step, self._watch

    def _watch(self, given):
        fast = self.policy._fast
        require(fast is not None and fast.accepts(given), "it fell back to the plain path")
        require(fast.blocks != Blocks(), "it fell back to blocks that are not compiled")
        require(fast.captured or self.policy.device.type == "cpu", "no graph was captured")
        self.given, self._output = given, self._step(given)
        return self._output

    def decide(self):
        """Return the first hidden state, which unlike a token changes with every weight."""
        self.actions = self.policy.predict(self.observations[0])
        return self._output.hidden[:, :1].float().cpu()

    @torch.no_grad()
    def plain(self):
        return self.policy._plain_step(self.given, self.policy._decoding).hidden[:, :1].cpu()

    def error(self):
        """Return the fast path's relative error, or raise if it is too large."""
        fast, plain = self.decide(), self.plain()
        return checked_error("hidden states", fast, plain, plain.dtype)


class Checks:
    def __init__(self, folder, device, small, table):
        self._folder, self._device, self._table = folder, device, table
        self._on_gpu, self._small = device.type == "cuda", small
        self._layout, self._repeats = (SMALL, 3) if small else (Layout(), 30)
        self._dtype = torch.bfloat16 if self._on_gpu else torch.float32
        self._name = torch.cuda.get_device_name() if self._on_gpu else "CPU"
        self._rates = hardware_rates(device, self._dtype, 512 if small else 8192)
        self.machine = (
            f"{self._name}, measured at {self._rates[0] / 1e12:.3g} TFLOP/s and "
            f"{self._rates[1] / 1e12:.3g} TB/s"
        )
        self._actions_of = {}

    def run(self):
        torch.manual_seed(0)
        base, oft, tuned = (self._folder / name for name in ("base", "oft", "tuned"))
        with_head = replace(self._layout, head_dimensions=7, proprio_width=8)
        make = partial(random_tensor, device=self._device)
        with self._table.attempt("All", "writing checkpoints"):
            for folder in (base, oft, tuned):
                folder.mkdir()
            write_checkpoint(base, self._layout, make)
            for file in base.iterdir():
                (oft / file.name).symlink_to(file)
            write_side_files(oft, with_head, make)
        with self._table.attempt("Images", "preparing"):
            self._check_images()

        two_views = {"images": 2, "chunk": 8}
        for model, work in (
            ("OpenVLA", partial(self._check_published, "openvla", base, {})),
            ("OFT", partial(self._check_published, "openvla-oft", oft, two_views)),
            ("OFT int8", partial(self._check_int8, oft, two_views)),
            ("Fine-tuned", partial(self._check_fine_tuning, base, tuned)),
        ):
            with self._table.attempt(model, "running"):
                work(model)

    def _check_images(self):
        view = picture(np.random.default_rng(0), VGA)
        prepare = partial(images.prepare, view, "crop")
        on_host = prepare(torch.device("cpu")).int()
        levels = (prepare(self._device).cpu() - on_host).abs().max()
        self._table.add("Images", "off the CPU's result, grey levels", int(levels), 1)
        for check, work in (
            ("a VGA view's JPEG on one thread, ms", images._as_tensorflow_stores),
            ("in strips, as the host does it, ms", images.jpeg_round_trip),
        ):
            self._table.add("Images", check, median_ms(partial(work, view), 30))
        whole_ms = median_ms(lambda: prepare(self._device)[0, 0, 0].item(), 30)
        limit = MAX_MS_A_VIEW if self._on_h100 else None
        self._table.add("Images", "with its resize and crop, ms", whole_ms, limit)

    def _check_published(self, kind, folder, options, model):
        with self._loaded(model, kind, folder, options) as probe:
            layout, given = probe.policy._layout, probe.given
            self._actions_of[folder] = probe.actions
        with self._table.attempt(model, "transformers"), torch.no_grad():
            self._reset_memory()
            baseline = Baseline.on(self._device, self._dtype, layout)
            eager_ms = median_ms(partial(baseline, given), self._repeats)
            self._table.add(model, "transformers' eager forward alone, ms", eager_ms)
            self._add_memory(model, "transformers' peak memory, GB")
        floor = floor_ms(layout, given.images.shape[1], given.ids.shape[1], *self._rates)
        self._table.add(model, "the hardware's floor, ms", floor)

    def _check_int8(self, folder, options, model):
        options = {**options, "quantize": "int8"}
        with (
            self._loaded(model, "openvla-oft", folder, options, MAX_INT8_GB) as probe,
            self._table.attempt(model, "comparing"),
        ):
            require(folder in self._actions_of, "the model in 16 bits did not run")
            percent = percent_off(probe.actions, self._actions_of[folder])
            self._table.add(model, "actions off 16 bits', %", percent, MAX_INT8_ERROR_PERCENT)

    def _check_fine_tuning(self, base, folder, model):
        trained = self._train(base, folder, model)
        with self._loaded(model, "openvla-oft", folder, {}) as probe:
            percent = percent_off(probe.actions, trained)
            self._table.add(model, "actions off the trainer's, %", percent, MAX_MERGE_ERROR_PERCENT)

    def _train(self, base, folder, model):
        """Write a checkpoint, take three steps, and return its actions for the first sample."""
        self._reset_memory()
        device, size = self._device, 2 if self._small else SAMPLES_AT_A_TIME
        network = TrainableModel(CheckpointFiles(base), FINE_TUNED, device, DEFAULT_LORA_RANK, 0)
        network.recomputes = True
        frozen = FrozenFrames(network.network, device)
        standardiser = Standardiser(FINE_TUNED, device)
        batch = observations(FINE_TUNED, self._calls)[:size]  # as the probe's begin
        frames = np.array([np.stack(list(each.images.values()), axis=1) for each in batch])
        arrays = [(each.state, flat_sensors(each, FINE_TUNED), each.mask) for each in batch]
        readings = standardiser.readings(
            *(torch.tensor(np.array(part)).float().to(device) for part in zip(*arrays, strict=True))
        )
        ids, lengths = (t.to(device) for t in Prompter(base).batch([INSTRUCTION] * size))

        def actions():
            newest, summaries = frozen(frames)
            given = StepInput(newest, ids, lengths, summaries=summaries, readings=readings)
            return standardiser.actions(network(given).choices)

        with torch.no_grad():
            written = actions()[0].cpu().numpy()
            for ending, spread in SPREADS.items():
                for name, tensor in network.named_parameters():
                    if name.endswith(ending):
                        tensor.normal_(0, spread)
                before, written = written, actions()[0].cpu().numpy()
                moved = percent_off(before, written) > 2 * MAX_MERGE_ERROR_PERCENT
                require(moved, f"the actions hardly depend on {ending}")
        network.write(folder)

        optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
        for _ in range(3):
            started = time.perf_counter()
            optimiser.zero_grad()
            (actions() - 1).abs().mean().backward()
            optimiser.step()
            norms = torch.stack([each.grad.norm() for each in network.parameters()]).cpu()
            step_s = time.perf_counter() - started
        require(norms.isfinite().all() and norms.all(), "a gradient is zero, NaN or infinite")
        self._table.add(model, "training reaches every learnt tensor")
        self._table.add(model, f"a training step of {size} samples, s", step_s)
        self._add_memory(model, "training's peak memory, GB")
        self._table.add(
            model, "its folder, GB", sum(f.stat().st_size for f in folder.iterdir()) / 1e9
        )
        return written

    @contextmanager
    def _loaded(self, model, kind, folder, options, max_gb=None):
        """Load a policy, do the checks that every one gets, and lend its probe."""
        add, attempt = partial(self._table.add, model), partial(self._table.attempt, model)
        self._reset_memory()
        started = time.perf_counter()
        options = {**options, "fast_path": "always"}
        policy = load_policy(kind, folder, device=self._device.type, options=options)
        try:
            policy.warm_up()
            add("loading and warm-up, s", time.perf_counter() - started)
            probe = Probe(policy, self._calls)
            add("fast path off the plain one, %", 100 * max(probe.error(), policy._fast.error))
            films = itertools.cycle(probe.observations)
            whole_ms = median_ms(lambda: policy.predict(next(films)), self._repeats)
            add("camera to actions, ms", whole_ms, TARGETS_MS.get(model) if self._on_h100 else None)
            add("the plain step alone, ms", median_ms(probe.plain, self._repeats))
            self._add_memory(model, "peak memory, GB", max_gb)
            probe.decide()
            yield probe
            with attempt("weight swap"):
                self._check_swap(probe, folder, add)
            with attempt("release and resume"):
                self._check_release(probe, add)
        finally:
            policy.close()

    def _check_swap(self, probe, folder, add):
        policy, before = probe.policy, probe.decide()
        other = random_tensor(SWAPPED, policy._named_weights()[SWAPPED].shape)
        policy.update_weights([(SWAPPED, other)], partial=True)
        require(not probe.decide().equal(before), "the fast path ignores a new weight")
        probe.error()
        started = time.perf_counter()
        policy.update_from(folder)
        swap_s = time.perf_counter() - started
        require(probe.decide().equal(before), "the first weights now give another output")
        add("a swap gives what a fresh load does")
        add("a swap, s", swap_s)

    def _check_release(self, probe, add):
        before, held = probe.decide(), torch.cuda.memory_allocated() if self._on_gpu else 0
        probe.policy.release()
        if self._on_gpu and not self._small:  # the libraries' workspaces outweigh a small model
            add("memory kept after release, %", 100 * torch.cuda.memory_allocated() / held, 5)
        probe.policy.resume()
        require(probe.decide().equal(before), "it gives another output after resuming")
        add("release and resume change nothing")

    @property
    def _calls(self):
        """So many observations that a timed call never meets a frame that is still in a cache."""
        return self._repeats + 4

    @property
    def _on_h100(self):
        return "H100" in self._name and not self._small

    def _reset_memory(self):
        gc.collect()
        if self._on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def _add_memory(self, model, check, max_gb=None):
        if self._on_gpu:
            self._table.add(model, check, torch.cuda.max_memory_reserved() / 1e9, max_gb)
