"""Adapters that upstream's scripts leave unmerged. peft itself writes them, and merges them too."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from vla_ros import VlaRosError, load_policy
from vla_ros.policies import checkpoints
from vla_ros.policies.openvla import adapter
from vla_ros.policies.openvla.files import find_folder

from support.vectors import Case

COMMIT = "31f090d05236101ebfc381b61c674dd4746d4ce0"


def modules_of(weights):
    """Return a module with a layer for each of a checkpoint's matrices, under the same names."""
    root = nn.Module()
    for name, tensor in weights.items():
        if tensor.dim() > 1 and name.endswith(".weight") and "embed_tokens" not in name:
            *path, last, _ = name.split(".")
            parent = root
            for part in path:
                if not hasattr(parent, part):
                    parent.add_module(part, nn.Module())
                parent = getattr(parent, part)
            inputs, outputs = tensor.shape[1], len(tensor)
            layer = nn.Linear(inputs, outputs) if tensor.dim() == 2 else nn.Conv2d(3, outputs, 14)
            layer.weight.data = tensor.float()
            parent.add_module(last, layer)
    return root


def fine_tuned(case, folder, base_name=None, **settings):
    """Write `run`, as OFT's script does when it does not merge, and `merged`. Return both."""
    torch.manual_seed(0)
    model = modules_of(case.weights())
    # What upstream's "all-linear" comes to. "proj" takes in the patch convolutions.
    layers = {n.rpartition(".")[2] for n, m in model.named_modules() if isinstance(m, nn.Linear)}
    config = peft.LoraConfig(
        r=4, lora_alpha=3, target_modules=sorted(layers), init_lora_weights=False, **settings
    )
    model = peft.get_peft_model(model, config)
    config.base_model_name_or_path = base_name or str(case.checkpoint)
    run = case.copy(folder / "run")
    for file in (*run.glob("model*"), run / "config.json"):
        file.unlink()
    model.save_pretrained(run / "lora_adapter", save_embedding_layers=False)
    merged = {n: t for n, t in model.merge_and_unload().state_dict().items() if "weight" in n}

    def merge(shard):
        shard.update({name: merged.get(name, tensor.float()) for name, tensor in shard.items()})

    return run, case.copy(folder / "merged", merge)


@pytest.fixture(scope="module")
def oft(vectors, tmp_path_factory):
    case = Case(vectors, "oft_l1")
    return case, *fine_tuned(case, tmp_path_factory.mktemp("oft"))


def actions(case, folder, **options):
    return case.load(folder, dtype="float32", **options).predict(case.observation())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("oft_l1", {}),
        ("oft_l1", {"use_rslora": True}),
        ("oft_film_aloha", {}),
        ("verl_discrete", {}),
    ],
)
def test_an_unmerged_run_acts_as_its_merged_checkpoint(vectors, tmp_path, name, settings):
    case = Case(vectors, name)
    case.files = case.files[:1] if name == "verl_discrete" else case.files
    run, merged = fine_tuned(case, tmp_path, **settings)
    expected = actions(case, merged)
    np.testing.assert_allclose(actions(case, run), expected, atol=2e-5)
    assert np.abs(expected - actions(case, None)).max() > 0.01


def test_an_adapter_beside_shards_is_not_added_twice_and_swaps_in_as_it_loads(oft, tmp_path):
    case, run, merged = oft
    both = shutil.copytree(merged, tmp_path / "both")
    shutil.copytree(run / "lora_adapter", both / "lora_adapter")
    np.testing.assert_array_equal(actions(case, both), actions(case, merged))
    policy = case.load(dtype="float32")
    policy.update_from(run)
    np.testing.assert_array_equal(policy.predict(case.observation()), actions(case, run))


def test_openvlas_adapter_by_itself_needs_its_runs_statistics(vectors, tmp_path):
    case = Case(vectors, "verl_discrete")
    run, merged = fine_tuned(case, tmp_path)
    with pytest.raises(VlaRosError, match=r"no dataset_statistics\.json"):
        load_policy("openvla", run / "lora_adapter")
    shutil.copy(run / "dataset_statistics.json", run / "lora_adapter")
    alone, whole = (
        load_policy("openvla", folder, options={"dtype": "float32"})._named_weights()
        for folder in (run / "lora_adapter", merged)
    )
    torch.testing.assert_close(alone, whole)


def test_a_base_in_another_machines_cache_is_fetched_at_its_commit(vectors, tmp_path, monkeypatch):
    case, asked = Case(vectors, "oft_l1"), []
    there = f"/home/lab/.cache/huggingface/hub/models--openvla--openvla-7b/snapshots/{COMMIT}"
    run, merged = fine_tuned(case, tmp_path, there)

    def download(name, revision, **_):
        asked.append((name, revision))
        return case.checkpoint

    monkeypatch.setattr(checkpoints, "snapshot_download", download)
    np.testing.assert_allclose(actions(case, run), actions(case, merged), atol=2e-5)
    assert asked == [("openvla/openvla-7b", COMMIT)]


def test_a_base_that_has_moved_is_given_as_an_option(vectors, tmp_path):
    case = Case(vectors, "oft_l1")
    run, merged = fine_tuned(case, tmp_path, "/scratch/gone")
    with pytest.raises(VlaRosError, match=r"'/scratch/gone', which was not found\. Set the option"):
        case.load(run)
    found = actions(case, run, base=str(case.checkpoint))
    np.testing.assert_allclose(found, actions(case, merged), atol=2e-5)


def test_in_a_swap_the_option_base_stands_only_for_the_model_that_moved(oft, tmp_path):
    case, run, merged = oft
    moved, further = (shutil.copytree(run, tmp_path / name) for name in ("moved", "further"))
    for folder, base in ((moved, "/scratch/gone"), (further, merged)):
        file = folder / adapter.SUBFOLDER / adapter.CONFIG_FILE
        file.write_text(file.read_text().replace(str(case.checkpoint), str(base)))
    policy, bases = case.load(moved, base=str(case.checkpoint)), []
    policy._check_same_model = lambda files: bases.append(files.base)
    for folder in (further, merged, moved):
        policy.update_from(folder)
    assert bases == [merged, merged, case.checkpoint]


@pytest.mark.parametrize(("inside", "downloads"), [("", 2), (adapter.SUBFOLDER, 1)])
def test_the_hub_is_asked_for_the_subfolder_only_if_the_adapter_is_not_on_top(
    oft, monkeypatch, inside, downloads
):
    asked = []

    def download(name, revision, allow_patterns, ignore_patterns):
        asked.append((name, revision))
        return oft[1] / inside

    monkeypatch.setattr(checkpoints, "snapshot_download", download)
    assert find_folder("lab/run@v2") == oft[1] / inside
    assert asked == [("lab/run", "v2")] * downloads


FACTOR = "base_model.model.projector.fc3.lora_B.weight"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config, _: config.update(use_dora=True), "sets use_dora"),
        (lambda config, _: config.update(peft_type="IA3"), "no LoRA adapter"),
        (lambda _, tensors: tensors.pop(FACTOR), "does not fit .* 'projector.fc3.weight'"),
        (lambda _, tensors: tensors.update({FACTOR: torch.ones(17, 4)}), "does not fit"),
        (lambda _, tensors: tensors.update({"other.weight": torch.ones(2)}), "'other.weight'"),
        (lambda _, tensors: tensors[FACTOR].fill_(torch.nan), "NaN"),
        (lambda _, tensors: tensors.clear(), "adapts nothing"),
    ],
)
def test_an_adapter_that_cannot_be_added_whole_is_refused(oft, tmp_path, change, message):
    case, run, _ = oft
    folder = shutil.copytree(run, tmp_path / "run") / "lora_adapter"
    config = json.loads((folder / adapter.CONFIG_FILE).read_text())
    tensors = {n: t.clone() for n, t in load_file(folder / adapter.WEIGHTS_FILE).items()}
    change(config, tensors)
    (folder / adapter.CONFIG_FILE).write_text(json.dumps(config))
    save_file(tensors, folder / adapter.WEIGHTS_FILE)
    with pytest.raises(VlaRosError, match=message):
        case.load(folder.parent)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_changes_below_half_a_step_survive_the_merge_on_average(dtype):
    base = (1 + torch.rand(300, 400, generator=torch.Generator().manual_seed(0))).to(dtype).float()
    base[::2] *= -1
    change = torch.finfo(dtype).eps / 10
    assert adapter.rounded("w", base, dtype).float().equal(base)
    kept = adapter.rounded("w", base + change, dtype).float() - base
    assert kept.mean() == pytest.approx(change, rel=0.05)
    assert kept.abs().max() <= 20 * change
