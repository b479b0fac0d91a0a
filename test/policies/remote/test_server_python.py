"""`server_python`: the policy runs in another environment, as a server that this process owns."""

import os
import signal
import site
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from vla_ros import VlaRosError, load_policy
from vla_ros.config import load_config
from vla_ros.policies.loading import load_for_robot
from vla_ros.policies.policy import blank_observation
from vla_ros.policies.remote import subprocess_server as module

from support.paths import ROOT
from support.peers import free_port, wait_until
from support.plug_ins import offer


def environment(folder, *paths):
    venv.create(folder)
    lines = "".join(f"import site; site.addsitedir({str(path)!r})\n" for path in paths)
    next(folder.glob("lib/*/site-packages")).joinpath("others.pth").write_text(lines)
    return str(folder / "bin" / "python")


def with_our_packages(folder, *others):
    here = ROOT / "test"
    return environment(folder, here.parent, here / "back_ends", *site.getsitepackages(), *others)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """It sees our packages and the tests' back ends, and its path would trip a shell."""
    return with_our_packages(tmp_path_factory.mktemp("env") / "the $(other) one")


def in_subprocess(python, **settings):
    config = load_config(overrides={"policy": "sweep", "server_python": python, **settings})
    return closing(load_for_robot(config))


def servers(parent=None):
    tasks = Path(f"/proc/{parent or os.getpid()}/task").glob("*/children")
    pids = [int(pid) for task in tasks for pid in task.read_text().split()]
    return [pid for pid in pids if "subprocess_main" in Path(f"/proc/{pid}/cmdline").read_text()]


def wait_for_end(pid):
    deadline, status = time.monotonic() + 30, Path(f"/proc/{pid}/stat")
    while status.exists() and (") Z " not in status.read_text() or threads(pid) > 1):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def threads(pid):
    return len(list(Path(f"/proc/{pid}/task").glob("*")))


def test_it_gives_the_local_answers_through_a_death_a_release_and_a_swap(python):
    local = load_policy("sweep", "")
    seen = replace(blank_observation(local.contract), stamp_ns=123_456_789)
    with in_subprocess(python) as policy:
        np.testing.assert_array_equal(policy.predict(seen), local.predict(seen))
        [first] = servers()
        assert Path(f"/proc/{first}/cmdline").read_text().startswith(python)

        os.kill(first, signal.SIGKILL)
        wait_for_end(first)
        with pytest.raises(VlaRosError, match="ended with status -9"):
            policy.predict(seen)
        np.testing.assert_array_equal(policy.predict(seen), local.predict(seen))

        policy.release()
        assert not servers()
        with pytest.raises(VlaRosError, match="resume"):
            policy.predict(seen)
        policy.resume()
        [before] = servers()
        policy.update_from("another")
        [after] = servers()
        assert after != before
        np.testing.assert_array_equal(policy.predict(seen), local.predict(seen))
    assert not servers()


def test_a_contract_that_names_no_joints_takes_the_robots(python, tmp_path):
    with in_subprocess(python, policy="paced", checkpoint=str(tmp_path)) as policy:
        assert policy.contract.action.joints == load_config().arm.joints
        assert policy.predict(blank_observation(policy.contract)).shape == (16, 6)


def test_the_back_ends_own_warm_up_runs_in_the_server(tmp_path):
    (tmp_path / "eager.py").write_text(
        "import sweep, vla_ros\n"
        "class Eager(sweep.Sweep):\n"
        "    def warm_up(self):\n"
        "        raise vla_ros.VlaRosError('The fast path failed.')\n"
    )
    offer(tmp_path, "eager", "eager:Eager")
    with pytest.raises(VlaRosError, match="The fast path failed"):
        in_subprocess(with_our_packages(tmp_path / "env", tmp_path), policy="eager")
    assert not servers()


def test_a_sourced_distributions_packages_and_the_working_folders_are_kept_out(
    python, tmp_path, monkeypatch
):
    (tmp_path / "numpy.py").write_text("raise ImportError('built for another Python')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with in_subprocess(python) as policy:
        assert policy.contract.cameras


def test_each_failure_to_start_is_named_and_leaves_no_process(python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(VlaRosError, match=r"no policy 'swep'\. Did you mean 'sweep'"):
        in_subprocess(python, policy="swep")
    with pytest.raises(VlaRosError, match=r"cannot be run.*bin/python"):
        in_subprocess(str(tmp_path))
    (tmp_path / "venv").mkdir()
    with pytest.raises(VlaRosError, match="cannot be run: it is a folder"):
        in_subprocess("venv")
    with pytest.raises(VlaRosError, match="needs this version of vla_ros"):
        in_subprocess(environment(tmp_path / "bare"))
    assert not servers()


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_a_server_that_is_killed_while_loading_is_not_blamed_on_the_installation(tmp_path):
    with pytest.raises(VlaRosError, match=r"status -9 .* memory") as caught:
        in_subprocess(script(tmp_path / "python", "kill -9 $$"))
    assert "pip install" not in str(caught.value)


def test_a_release_ends_a_server_that_is_still_being_started_again(python, tmp_path):
    wrapper, loading = tmp_path / "python", tmp_path / "loading"
    with (
        in_subprocess(script(wrapper, f"exec '{python}' \"$@\"")) as policy,
        ThreadPoolExecutor() as pool,
    ):
        seen, [first] = blank_observation(policy.contract), servers()
        os.kill(first, signal.SIGKILL)
        wait_for_end(first)
        with pytest.raises(VlaRosError, match="started again"):
            policy.predict(seen)
        script(wrapper, f"touch '{loading}'; exec sleep 20")
        restart = pool.submit(policy.predict, seen)
        wait_until(loading.exists)
        policy.release()
        with pytest.raises(VlaRosError, match="status -9"):
            restart.result()


def test_a_server_that_dies_once_it_has_loaded_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_CONNECT_S", 0.2)
    receipt = f'{{"address": "ws://127.0.0.1:{free_port()}"}}'
    with pytest.raises(VlaRosError, match=r"within 0\.2 s"):
        in_subprocess(script(tmp_path / "python", f"echo '{receipt}'"))


def test_the_server_does_not_outlive_a_killed_parent(python):
    script = (
        "import sys; from vla_ros.config import load_config as config\n"
        "from vla_ros.policies.loading import load_configured as load\n"
        "policy = load(config(overrides={'policy': 'sweep', 'server_python': sys.argv[1]}))\n"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, python], **pipes) as parent:
        parent.stdout.readline()
        [server] = servers(parent.pid)
        parent.kill()
    wait_for_end(server)
