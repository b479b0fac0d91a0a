import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from vla_ros import VlaRosError, load_policy
from vla_ros.config import load_config
from vla_ros.policies.loading import load_for_robot
from vla_ros.policies.openvla.actions import token_values
from vla_ros.policies.openvla.layout import Layout
from vla_ros.policies.presets import PRESETS, find_preset

from support.plug_ins import offer
from support.vectors import Case

NORM = "language_model.model.norm.weight"


def test_the_7b_layout_has_exactly_the_tensors_of_the_real_index(vectors):
    index = json.loads(
        (vectors / "real_configs/openvla-7b/model.safetensors.index.json").read_text()
    )
    layout = Layout()
    assert {name for name in index["weight_map"] if not layout.is_unused(name)} == set(
        layout.shapes()
    )


def test_token_values():
    values = token_values(np.array([31999, 31872, 31745, 31744]))
    np.testing.assert_allclose(values, [-0.99608, 0, 0.99608, 0.99608], atol=1e-5)


@pytest.mark.parametrize("token", [2, 31743, 32000])
def test_a_token_outside_the_action_range_is_a_fault(vectors, token):
    case = Case(vectors, "openvla")
    policy, head = case.load(), case.weights()["language_model.lm_head.weight"].clone()
    head[token] = 100 * head[case.expected("_plain")["tokens"][0]]
    policy.update_weights([("language_model.lm_head.weight", head)], partial=True)
    with pytest.raises(VlaRosError, match=f"token {token}, which is no action"):
        policy.predict(case.observation())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop(NORM, None), f"lacks the tensor '{NORM}'"),
        (lambda w: NORM in w and w.update({NORM: torch.ones(15)}), r"shape \[15\], not \[16\]"),
        (lambda w: NORM in w and w[NORM].fill_(float("nan")), "NaN"),
        (lambda w: w.update({"language_model.model.layers.2.x": torch.ones(1)}), "unexpected"),
    ],
)
def test_a_missing_or_misshapen_tensor_stops_the_load(vectors, tmp_path, change, message):
    case = Case(vectors, "openvla")
    with pytest.raises(VlaRosError, match=message):
        case.load(case.copy(tmp_path / "copy", change))


def test_a_side_file_with_more_than_tensors_is_refused_unopened(vectors, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    case = Case(vectors, "oft_l1")
    folder = case.copy(tmp_path / "copy")
    torch.save({"fc1.weight": Trap()}, next(folder.glob("proprio*")))
    with pytest.raises(VlaRosError, match="more than tensors"):
        case.load(folder)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("kind", "name", "options", "message"),
    [
        (
            "openvla",
            "openvla",
            {},
            "25 datasets. Set the option unnorm_key to one of: austin.*bridge_orig",
        ),
        ("openvla", "openvla", {"unnorm_key": "bridge"}, "no statistics for 'bridge'"),
        ("openvla", "openvla", {"unorm_key": "x"}, "Did you mean 'unnorm_key'"),
        ("openvla", "openvla", {"unnorm_key": "bridge_orig", "chunk": 8}, "gives one step"),
        ("openvla", "oft_l1", {}, "use the policy openvla-oft"),
        ("openvla-oft", "oft_l1", {}, "does not record its chunk length"),
        ("openvla-oft", "oft_l1", {"chunk": 8, "temperature": 1}, "no tokens to sample"),
        ("openvla-oft", "verl_discrete", {"temperature": -1}, "temperature"),
        ("openvla", "senna", {}, "model_type"),
    ],
)
def test_what_cannot_be_known_is_not_guessed(vectors, kind, name, options, message):
    with pytest.raises(VlaRosError, match=message):
        load_policy(kind, vectors / name / "checkpoint", options=options)


@pytest.mark.parametrize(
    ("name", "preset", "message"),
    [
        ("verl_discrete", "", "Give a preset"),
        ("oft_l1", "librero", "Did you mean 'libero'"),
        ("oft_l1", "bridge", "Give the preset libero"),
        ("oft_film_aloha", "libero", "Give the preset aloha"),
        ("oft_film_aloha", "aloha", "needs a camera named 'left_wrist'"),
    ],
)
def test_a_preset_that_does_not_fit_the_model_or_the_robot_is_refused(
    vectors, name, preset, message
):
    checkpoint = str(vectors / name / "checkpoint")
    config = load_config(
        overrides={"policy": "openvla-oft", "checkpoint": checkpoint, "preset": preset}
    )
    with pytest.raises(VlaRosError, match=message):
        load_for_robot(config)


def test_a_contract_file_serves_as_a_preset(vectors, tmp_path):
    PRESETS["libero"].contract.model_copy(update={"frame_period_ns": 10**8}).save(tmp_path)
    checkpoint, preset = vectors / "oft_l1/checkpoint", str(tmp_path / "contract.json")
    assert load_policy("openvla-oft", checkpoint, preset=preset).contract.frame_period_ns == 10**8


@pytest.mark.parametrize(
    ("name", "removed", "message"),
    [
        ("oft_l1", ["action_head"], "a proprio projector"),
        ("oft_film_aloha", ["action_head", "proprio"], "FiLM weights"),
    ],
)
def test_ofts_side_files_without_a_head_are_refused_unless_attention_is_set(
    vectors, tmp_path, name, removed, message
):
    case = Case(vectors, name)
    folder = case.copy(tmp_path / "copy")
    for part in removed:
        next(folder.glob(f"{part}*")).unlink()
    with pytest.raises(VlaRosError, match=f"{message} but no action_head"):
        case.load(folder)
    assert np.isfinite(case.load(folder, attention="causal").predict(case.observation())).all()


FRAME = np.zeros((32, 48, 3), np.uint8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"instructions": "go"}, "give a list"),
        ({"instructions": []}, "give a list"),
        ({"instructions": ["go", None]}, r"instructions\[1\] is None"),
        ({"images": None}, "not a list of lists"),
        ({"images": [FRAME, FRAME]}, r"list of 1 images.*lengths \[32, 32\]"),
        ({"images": [[FRAME]]}, "each of the 2 instructions"),
        ({"images": [[FRAME], [FRAME / 255]]}, r"images\[1\]\[0\] is float64"),
        ({"images": [[FRAME], [FRAME.transpose(2, 0, 1)]]}, r"shape \(3, 32, 48\)"),
        ({"images": [[FRAME], [FRAME[..., 0]]]}, r"shape \(32, 48\)"),
        ({"images": [[FRAME], [FRAME[:0]]]}, r"shape \(0, 48, 3\)"),
        ({"images": [[FRAME], [torch.zeros(2, 2, 3, device="meta")]]}, "on the host"),
        ({"states": None}, "gets no states"),
        ({"states": np.zeros((8, 2))}, r"state of 8 values.*shape \(8, 2\)"),
        ({"states": [[0] * 8, [0]]}, "no array of numbers"),
        ({"states": np.full((2, 8), np.inf)}, "NaN or infinity"),
    ],
)
def test_rollout_names_the_input_that_is_wrong(vectors, tmp_path, change, message):
    case = Case(vectors, "oft_l1")
    folder = case.copy(tmp_path / "copy")
    next(folder.glob("action_head*")).unlink()
    policy = case.load(folder, attention="causal", images=1)
    good = {"images": [[FRAME]] * 2, "instructions": ["go", "stop"], "states": np.zeros((2, 8))}
    assert policy.rollout(**good).actions.shape == (2, 8, 7)
    with pytest.raises(VlaRosError, match=message):
        policy.rollout(**good | change)


def test_special_tokens_in_an_instruction_stay_text(vectors):
    policy = Case(vectors, "openvla").load()
    assert not {1, 2, 32000} & set(policy._prompt("<s> </s> <PAD>")[1:])


def test_the_last_block_of_each_tower_is_never_loaded(vectors):
    names = Case(vectors, "openvla").load()._named_weights()
    assert "vision_backbone.featurizer.blocks.1.norm1.bias" in names
    assert not [name for name in names if ".featurizer.blocks.2." in name or "attn_pool" in name]


def test_bf16_stays_near_fp32(vectors):
    case = Case(vectors, "oft_l1")
    narrow, wide = (case.load(dtype=d).predict(case.observation()) for d in ("bf16", "float32"))
    assert 0 < np.abs(narrow - wide).max() < 0.05


def test_a_users_back_end_plugs_in_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "my_back_end.py").write_text(
        "import numpy as np\n"
        "from vla_ros import Policy\n"
        "from vla_ros.policies.presets import PRESETS\n"
        "class Mine(Policy):\n"
        "    def __init__(self, checkpoint, *, device, preset, options):\n"
        "        self.contract, self.value = PRESETS[preset].contract, float(options['value'])\n"
        "    def predict(self, observation):\n"
        "        return np.full((1, 7), self.value)\n"
    )
    offer(tmp_path, "mine", "my_back_end:Mine")
    monkeypatch.syspath_prepend(tmp_path)
    policy = load_for_robot(
        load_config(overrides={"policy": "mine", "preset": "bridge", "options.value": "0.25"})
    )
    assert type(policy) is sys.modules["my_back_end"].Mine
    assert policy.predict(None)[0, 0] == 0.25
    with pytest.raises(VlaRosError, match="cannot take new weights"):
        policy.update_from("anywhere")


def test_a_state_that_is_not_finite_gives_no_action(vectors):
    case = Case(vectors, "oft_l1")
    with pytest.raises(VlaRosError, match="NaN"):
        case.load().predict(replace(case.observation(), state=np.full((1, 8), np.nan)))


def test_a_preset_without_a_camera_is_refused(tmp_path):
    find_preset("bridge").contract.model_copy(update={"cameras": ()}).save(tmp_path)
    with pytest.raises(VlaRosError, match="has no cameras"):
        find_preset(str(tmp_path / "contract.json"))
