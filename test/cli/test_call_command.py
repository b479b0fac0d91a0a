"""`vla-ros call`, as a process of its own, against a server that has motion_node's names."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from std_msgs.msg import String
from std_srvs.srv import Trigger
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.launching.isolation import claim_domain, is_marked_isolated, isolated, mark_isolated
from vla_ros.nodes.common.runtime import latched

from support.probe import PATIENCE_S, probing

PATIENT = ("--timeout-s", str(PATIENCE_S))


@pytest.fixture(scope="module")
def robot():
    """Serves stop and start in /left, and refuses the start. In /mute it publishes no state."""
    domain, requests = claim_domain(), []

    def serve(name, success):
        def on_request(*_):
            requests.append(name)
            return Trigger.Response(success=success, message="the reason")

        probe.node.create_service(Trigger, name, on_request)

    def call(*words):
        requests.clear()
        command = [sys.executable, "-m", "vla_ros.cli", "call", *words]
        with subprocess.Popen(
            [*command, "--domain-id", str(domain)],
            env=isolated(os.environ, int(os.environ["ROS_DOMAIN_ID"])),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            probe.wait_for(lambda: process.poll() is not None, 2 * PATIENCE_S)
            out, err = process.communicate()
        return SimpleNamespace(status=process.returncode, out=out, err=err, served=list(requests))

    with probing(domain) as probe:
        state = probe.node.create_publisher(String, "/left/vla/state", latched())
        state.publish(String(data="idle"))
        for namespace in ("left", "mute"):
            serve(f"/{namespace}/vla/stop", success=True)
            serve(f"/{namespace}/vla/start", success=False)
        yield call


@pytest.mark.live
@pytest.mark.parametrize(
    "words",
    [["stop", "--namespace", "left"], ["/vla/stop", "--namespace", "/left"], ["/left/vla/stop"]],
)
def test_an_accepted_request_is_printed(robot, words):
    done = robot(*words, *PATIENT)
    assert (done.status, done.out) == (0, "Accepted: the reason\n")


@pytest.mark.live
def test_a_refused_request_fails_and_is_sent_only_once(robot):
    done = robot("start", "--namespace", "left", "--json", *PATIENT)
    assert done.status == 1
    assert json.loads(done.out) == {"success": False, "message": "the reason"}
    assert done.served.count("/left/vla/start") == 1


@pytest.mark.live
def test_only_a_stop_goes_out_before_a_reply_is_known_to_be_possible(robot):
    assert robot("stop", "--namespace", "mute", *PATIENT).status == 0
    done = robot("start", "--namespace", "mute", "--timeout-s", "1")
    assert done.status == 2
    assert "/mute/vla/start" not in done.served


@pytest.mark.live
def test_with_no_answer_it_names_the_namespaces_that_have_the_service(robot):
    for timeout_s in ("1", "5", "30"):  # discovery may be slow on a loaded machine
        done = robot("stop", "--json", "--timeout-s", timeout_s)
        if "/left and /mute" in done.out:
            break
    reply = json.loads(done.out)
    assert (done.status, reply["success"]) == (2, False)
    assert "Nothing served /vla/stop" in reply["message"]
    assert "seen in /left and /mute: give one as --namespace" in reply["message"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stpo"], "Did you mean 'stop'?"),
        (["/left/vla/stop", "--namespace", "right"], "is not in /right"),
        (["stop", "--namespace", "1st"], "not a ROS namespace"),
    ],
)
def test_a_wrong_name_is_refused(words, message):
    result = CliRunner().invoke(app, ["call", *words])
    assert result.exit_code == 2
    assert message in " ".join(result.output.split())


def test_a_stop_waits_for_no_heavy_import():
    script = (
        "import sys, vla_ros.cli.call, vla_ros.nodes.caller\n"
        "print(*{'pydantic', 'rich', 'torch', 'vla_ros.cli.train'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_simulation_is_known_by_its_domain_and_namespace():
    domain = claim_domain()
    mark_isolated(domain, "/left")
    assert is_marked_isolated(domain, "/left")
    assert not is_marked_isolated(domain, "/")
