"""Whatever kept/public_surface.txt lists is still true. Users' scripts rely on each line.

A line is never changed or removed. What is new passes, with a warning that gives the lines to add.
A new required parameter, flag or key changes a line that says `requires`, and so fails.
"""

import ast
import inspect
import json
import runpy
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel
from typer.main import get_command
from typer.testing import CliRunner

import vla_ros
from vla_ros import names
from vla_ros.cli import app
from vla_ros.config import Config, Sampling
from vla_ros.contract import SHIPPED_CHECKPOINTS
from vla_ros.launching import replay
from vla_ros.messages.status import PlanDetails
from vla_ros.nodes import policy_node
from vla_ros.parameter_file import shipped_configs
from vla_ros.planner.planner import Answer
from vla_ros.planner.scores import score
from vla_ros.policies import loading
from vla_ros.policies.compact.network import Architecture
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.openvla.finetuned.folder import FineTune
from vla_ros.policies.openvla.policy import OpenVlaPolicy, Rollout
from vla_ros.policies.openvla.settings import OpenVlaOptions
from vla_ros.policies.presets import PRESETS
from vla_ros.policies.remote.layouts import OPENPI_PRESETS
from vla_ros.policies.remote.options import RemoteOptions
from vla_ros.recordings.recorder.spool import EpisodeFile
from vla_ros.sim.judging import tally
from vla_ros.timeline.observation import Underway
from vla_ros.training.loader.sampler import FrameSkipSampler
from vla_ros.training.loader.settings import chunk_length
from vla_ros.training.trainer.train import TrainingResult

from support.kept import BAG, FIRST, KEPT, ROBOT
from support.plug_ins import offer

ROOT = Path(__file__).parents[1]
PINNED = (KEPT / "public_surface.txt").read_text().splitlines()


def check(section, lines):
    found = [f"{section}: {line}" for line in dict.fromkeys(lines)]
    pinned = [line for line in PINNED if line.startswith(f"{section}: ")]
    if new := [line for line in found if line not in pinned]:
        warnings.warn("\n".join(["Add to test/kept/public_surface.txt:", *new]), stacklevel=1)
    assert pinned
    assert [line for line in pinned if line not in found and not is_eased(line, found)] == []


def is_eased(line, found):
    """Whatever gave what was required still works if nothing is required any more."""
    owner, word, _ = line.partition(" requires ")
    return bool(word) and f"{owner} requires nothing" in found


def requires(owner, required):
    return f"{owner} requires {', '.join(required) or 'nothing'}"


def signature(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    yield requires(name, [p.name for p in parameters if p.default is p.empty])
    for place, p in enumerate(parameters):
        default = "" if p.default is p.empty else f"={p.default!r}"
        yield f"{name}({p.name}{default})"
        if p.kind is not p.KEYWORD_ONLY:
            yield f"{name}({p.name}) is at position {place}"


def keys(prefix, model):
    """Yield each key of a pydantic model, with its default and the words that it may be."""
    known = model.model_fields
    yield requires(
        prefix.rstrip(".") or "the top", [k for k, f in known.items() if f.is_required()]
    )
    for key, field in known.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        plain = not field.is_required() and not isinstance(default, BaseModel)
        yield f"{prefix}{key}" + f" = {default!r}" * plain
        yield from within(f"{prefix}{key}", field.annotation)


def within(key, annotation):
    if get_origin(annotation) is Literal:
        yield from (f"{key} may be {word!r}" for word in get_args(annotation))
    elif get_origin(annotation) is None and hasattr(annotation, "model_fields"):
        yield from keys(f"{key}.", annotation)
    else:
        for inner in get_args(annotation):
            yield from within(key + ".*" * (get_origin(annotation) is dict), inner)


def test_python_names_and_signatures():
    members = {
        vla_ros.Contract: ["load", "save"],
        vla_ros.Policy: [name for name in vars(vla_ros.Policy) if name[0] != "_"],
        vla_ros.FrameSkipDataset: ["sampler", "split"],
        FrameSkipSampler: ["set_epoch"],
        OpenVlaPolicy: ["rollout"],
    }
    lines = [f"vla_ros.{name}" for name in vla_ros.__all__ if getattr(vla_ros, name)]
    for each in (vla_ros.load_policy, vla_ros.FrameSkipDataset, vla_ros.Observation, Underway):
        lines += signature(each.__name__, each)
    for kind, methods in members.items():
        for name in methods:
            lines += signature(f"{kind.__name__}.{name}", getattr(kind, name))
    lines += [f"Rollout.{field.name}" for field in fields(Rollout)]
    lines += signature(f"{policy_node.__name__}.main", policy_node.main)
    check("python", lines)


def test_the_keys_of_a_dataset_and_its_samples(tmp_path):
    dataset = vla_ros.FrameSkipDataset(BAG, ROBOT, image_size=16, cache_dir=tmp_path)
    attributes = [f"attribute {name}" for name in vars(dataset) if name[0] != "_"]
    unset = Sampling().for_new_contract() | {"chunk_length": chunk_length(Sampling())}
    defaults = [f"{key} = {value} where nothing sets it" for key, value in unset.items()]
    check("dataset", [*attributes, *(f"sample key {key}" for key in dataset[0]), *defaults])


def test_a_plug_in_needs_an_entry_point_a_contract_and_predict(tmp_path, monkeypatch):
    (tmp_path / "least.py").write_text(
        "import vla_ros\n"
        "class Least(vla_ros.Policy):\n"
        "    def __init__(self, checkpoint, *, device, preset, options):\n"
        "        self.contract = vla_ros.Contract.load(checkpoint)\n"
        "        self.given = (checkpoint, device, preset, options)\n"
        "    def predict(self, observation):\n"
        "        return observation.state\n"
    )
    offer(tmp_path, "least", "least:Least", group="vla_ros.policies")
    monkeypatch.syspath_prepend(tmp_path)
    policy = vla_ros.load_policy("least", FIRST / "checkpoint", options={"gain": 2})
    assert policy.given == (str(FIRST / "checkpoint"), "auto", "", {"gain": 2})
    for optional in (policy.warm_up, policy.release, policy.resume, policy.close):
        optional()


def test_verbs_and_flags():
    lines = []
    for verb, command in get_command(app).commands.items():
        spelt = {p.name: p.opts[0] if p.opts[0][0] == "-" else "PATH" for p in command.params}
        lines.append(requires(verb, [spelt[p.name] for p in command.params if p.required]))
        for p in command.params:
            flag = f"{verb} {spelt[p.name]}"
            if getattr(p, "is_flag", False):
                lines.append(f"{flag} is a switch")
            else:
                lines.append(flag + f" = {p.default}" * (p.default not in (None, "")))
            lines += [f"{flag} may be repeated"] * (p.multiple or p.nargs == -1)
            lines += [f"{flag} reads {p.envvar}"] * bool(p.envvar)
    check("command", lines)


@pytest.mark.parametrize(
    ("section", "model"),
    [
        ("config", Config),
        ("contract", vla_ros.Contract),
        ("network.json", Architecture),
        ("finetune.json", FineTune),
        ("plan_details", PlanDetails),
        ("openvla option", OpenVlaOptions),
        ("lerobot option", LeRobotOptions),
        ("remote option", RemoteOptions),
    ],
)
def test_keys_and_their_defaults(section, model):
    check(section, keys("", model))


def test_topics_and_services():
    shared = [value for name, value in vars(names).items() if name.isupper()]
    check(
        "ros", [name for name in (*shared, replay.PAUSE, replay.RESUME) if "internal" not in name]
    )


@pytest.mark.parametrize("file", ["grasp.launch.py", "replay.launch.py", "robotiq.launch.py"])
def test_launch_arguments(file):
    """Read from the source, since `launch` comes only with a distribution."""
    declared = []
    for node in ast.walk(ast.parse((ROOT / "launch" / file).read_text())):
        if isinstance(node, ast.Dict):
            declared += node.keys
        elif isinstance(node, ast.Call) and "declare" in ast.unparse(node.func).lower():
            declared += node.args[:1]
    check(file, [f"{node.value}:=" for node in declared if isinstance(node, ast.Constant)])


def test_what_is_installed_and_shipped(monkeypatch):
    declared = {}  # an editable installation's own metadata may be older than setup.py
    monkeypatch.setattr("setuptools.setup", declared.update)
    monkeypatch.chdir(ROOT)
    runpy.run_path("setup.py")
    kinds = {
        "script": [line.split()[0] for line in declared["entry_points"]["console_scripts"]],
        "extra": declared["extras_require"],
        "config": shipped_configs(),
        "checkpoint": [folder.name for folder in SHIPPED_CHECKPOINTS.iterdir()],
        "policy": loading._BUILT_IN,
        "preset": PRESETS,
        "remote preset": OPENPI_PRESETS,
    }
    check("shipped", [f"{kind} {name}" for kind, own in kinds.items() for name in sorted(own)])


def json_keys(value, prefix=""):
    """The keys at the top, and those of each object in a list."""
    for key, inner in value.items():
        yield prefix + key
        if isinstance(inner, list) and inner and isinstance(inner[0], dict):
            yield from json_keys(inner[0], f"{prefix}{key}[].")


ON_ROBOT = ["--config", ROBOT]
WITH_POLICY = [*ON_ROBOT, "--checkpoint", FIRST / "checkpoint", "--device", "cpu"]
VIEWS = ["--image", FIRST / "planner/view.png"] * 2
LIGHT_RUNS = {
    "inspect": ["inspect", BAG, "--draft-config", "out"],
    "inspect dataset": ["inspect", FIRST / "exported"],
    "advise": ["advise", BAG, *ON_ROBOT],
    "export": ["export", BAG, *ON_ROBOT, "--out", "out"],
    "eval": ["eval", BAG, *WITH_POLICY],
    "doctor": ["doctor", BAG, *WITH_POLICY, "--out", "out"],
    "predict": ["predict", *VIEWS, "--instruction", "press", "--state=0,0,0", *WITH_POLICY],
}


@pytest.mark.parametrize("run", LIGHT_RUNS)
def test_the_json_of_a_verb(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # or `eval` would set it for every later test
    words = [*map(str, LIGHT_RUNS[run]), "--json"]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    check(f"json of {run}", json_keys(json.loads(result.stdout.splitlines()[-1])))


def test_the_json_of_verbs_that_are_slow_to_run():
    """From what they print. Their own tests read the few keys that each verb adds."""
    sources = {
        "rollout": tally([]),
        "train": [field.name for field in fields(TrainingResult)],
        "record bags[]": [field.name for field in fields(EpisodeFile)],
        "plan": [field.name for field in fields(Answer)],
        "plan --labelled": score({"way": ["a", "b"]}, [{"way": "a"}], [{"way": "b"}]),
    }
    check("json", [f"{verb} {key}" for verb, own in sources.items() for key in own])
