import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest

from vla_ros import cli, names
from vla_ros.parameter_file import find_config
from vla_ros.recordings.bags import read_bag

from support.probe import PATIENCE_S, children

VLA_ROS = [sys.executable, "-m", "vla_ros.cli"]


def vla_ros(*arguments):
    command = [*VLA_ROS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE_S)


def figures(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_refused(done, message):
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.live
def test_the_demo_picks_the_named_block_and_films_it(tmp_path):
    video = tmp_path / "new folder" / "demo.mp4"
    words = ("--instruction", "grab the {color} cube", "--color", "green")
    done = vla_ros("demo", "--episodes", 2, "--video", video, *words, "--json")
    result, log = figures(done), done.stderr
    assert (result["episodes"], result["successes"], result["wrong_object"]) == (2, 2, 0)
    assert result["rejected_trajectories"] == 0
    assert result["latency_median_ms"] > 0
    assert log.count('"grab the green cube": success') == 2
    assert "on loopback only, in ROS domain" in log
    with av.open(video) as file:
        assert file.streams.video[0].frames > 60


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.live
def test_ending_the_demo_leaves_no_process(number, tmp_path):
    config = tmp_path / "brief.yaml"
    config.write_text(f"{find_config('ur5e_sim').read_text()}    motion:\n      max_episode_s: 1\n")
    command = [*VLA_ROS, "demo", "--config", config, "--policy", "sweep", "--episodes", "50"]
    command += ["--no-video"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as demo:
        assert "1/50" in demo.stdout.readline() + demo.stdout.readline()
        nodes = children(demo.pid)
        assert len(nodes) == 3
        demo.send_signal(number)
        assert "Traceback" not in demo.communicate(timeout=PATIENCE_S)[1]
    deadline = time.monotonic() + 20
    while any(map(alive, nodes)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.live
def test_a_demo_that_cannot_start_ends_with_the_cause(tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text(find_config("ur5e_sim").read_text().replace("wrist/", "hand/"))
    done = vla_ros("demo", "--config", config, "--policy", "sweep", "--no-video")
    assert done.returncode == 2
    assert "the arm cannot start: no message on /hand/image_raw" in done.stderr


@pytest.fixture
def here(monkeypatch, capsys):
    """Runs a command in this process, which has imported torch already."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["vla-ros", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            with pytest.raises(SystemExit) as ended:
                cli.main()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return subprocess.CompletedProcess(sys.argv, ended.value.code, *capsys.readouterr())

    return run


def test_collect_train_and_rollout_work_together_and_overwrite_nothing(tmp_path, here):
    collect = ("collect", "--task", "pick", "--episodes", 2, "--out", tmp_path / "bags")
    train = ("train", tmp_path / "bags", "--steps", 2, "--out", tmp_path / "policy")
    train += ("--cache-dir", tmp_path / "cache")
    assert "There is no pink block" in here(*collect, "--color", "pink").stderr
    assert figures(vla_ros(*collect, "--color", "green", "--json"))["episodes"] == 2
    for bag in (tmp_path / "bags").iterdir():
        (outcome,) = read_bag(bag, {names.OUTCOME})
        assert "the green block" in outcome.deserialise().data
    assert figures(here(*train, "--json"))["samples"] > 50
    rollout = ("rollout", "--episodes", 1, "--checkpoint", tmp_path / "policy", "--json")
    result = figures(vla_ros(*rollout))
    assert (result["episodes"], result["successes"]) == (1, 0), "two steps teach nothing"
    for again in (collect, train):
        assert_refused(here(*again), "exists already")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "ur5_sim"], "Did you mean 'ur5e_sim'"),
        (["--task", "juggle"], "simulation.task"),
        pytest.param(
            ["--color", "pink", "--policy", "sweep", "--no-video"],
            "There is no pink block",
            marks=pytest.mark.live,
        ),
    ],
)
def test_a_bad_demo_exits_with_2_and_a_message(arguments, message):
    assert_refused(vla_ros("demo", *arguments), message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rollout", "--policy", "compcat"], "Did you mean 'compact'"),
        (["rollout", "--checkpoint", "/no/such"], "neither a folder nor a shipped one"),
        (["rollout", "--device", "cuda:99"], "this machine has: auto, cpu"),
        (["rollout", "--episodes", "0"], "--episodes"),
        (["train", "/no/such", "--out", "/no/where"], "is not a bag"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(arguments, message, here):
    assert_refused(here(*arguments), message)


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['mujoco'] = None; from vla_ros.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "rollout"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install '.[sim]'" in done.stderr
