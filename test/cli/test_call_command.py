"""examples/call_service.py stands in for `ros2 service call`, which the wheels lack."""

import os
import subprocess
import sys

import pytest
from std_msgs.msg import String
from std_srvs.srv import Trigger

from vla_ros.launching.isolation import claim_domain, isolated
from vla_ros.nodes.common.runtime import latched

from support.paths import ROOT
from support.probe import probing

SCRIPT = ROOT / "examples" / "call_service.py"


@pytest.mark.live
@pytest.mark.parametrize(
    ("success", "status", "word"), [(True, 0, "Accepted"), (False, 1, "Refused")]
)
def test_the_reply_is_printed_and_sets_the_status(success, status, word):
    domain = claim_domain()
    reply = Trigger.Response(success=success, message="the reason")
    with probing(domain) as probe:
        probe.node.create_publisher(String, "/vla/state", latched()).publish(String(data="idle"))
        probe.node.create_service(Trigger, "/vla/start", lambda *_: reply)
        with subprocess.Popen(
            [sys.executable, SCRIPT, "/vla/start"],
            env=isolated(os.environ, domain),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as call:
            probe.wait_for(lambda: call.poll() is not None)
            assert f"{word}: the reason" in call.stdout.read()
    assert call.returncode == status
