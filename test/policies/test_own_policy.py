"""The example trains on the dataset and deploys by its entry point, as a user would run it."""

import json
import re
import runpy
import sys

from typer.testing import CliRunner

from vla_ros import Contract
from vla_ros.cli import app
from vla_ros.parameter_file import find_config
from vla_ros.training.collect import collect_episode

from support.paths import ROOT
from support.plug_ins import offer

EXAMPLE = ROOT / "examples" / "own_policy"


def install(folder, monkeypatch):
    """Offer the example's entry point as pip would."""
    project = (EXAMPLE / "pyproject.toml").read_text()
    group, name, target = re.search(r'entry-points\."(.+)"\]\n(.+) = "(.+)"', project).groups()
    offer(folder, name, target, group)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.syspath_prepend(EXAMPLE)


def test_the_example_learns_and_runs_with_the_sampling_it_was_trained_on(
    tmp_path, monkeypatch, capsys
):
    install(tmp_path, monkeypatch)
    (tmp_path / "bags").mkdir()
    collect_episode(tmp_path / "bags", 7, 0)
    out = tmp_path / "checkpoint"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path / "bags"), str(out)])
    runpy.run_path(str(EXAMPLE / "train.py"))
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < 0.7 * losses[0]
    assert len(list((tmp_path / "cache" / "vla_ros" / "frameskip").iterdir())) == 1

    policy, seen = sys.modules["own_policy"].OwnPolicy, []
    predict = policy.predict
    monkeypatch.setattr(policy, "predict", lambda self, o: seen.append(o) or predict(self, o))
    words = ["rollout", "--policy", "own", "--checkpoint", str(out), "--episodes", "1", "--json"]
    brief = tmp_path / "brief.yaml"
    brief.write_text(find_config("ur5e_sim").read_text() + "    motion: {max_episode_s: 1.0}\n")
    result = CliRunner().invoke(app, [*words, "--config", str(brief)], catch_exceptions=False)
    assert json.loads(result.stdout)["episodes"] == 1
    assert Contract.load(out).history_skip == 2
    assert seen[-1].stamp_ns > 0
    assert seen[-1].images["scene"].shape == (3, 48, 48, 3)
