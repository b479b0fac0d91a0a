"""Neither its output nor a caller can hold motion_node up, and it stops if its parent dies."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

from vla_ros import names
from vla_ros.launching.description import node_command

from support.probe import PATIENCE_S, children, probing
from support.stand_in import Cell

pytestmark = pytest.mark.live

# As `ros2 run` does.
PARENT = "import subprocess, sys; subprocess.call(sys.argv[1:])"
# A request whose client is never matched, like one that froze during discovery.
UNMATCHED = """
import time, rclpy
from std_srvs.srv import Trigger
from vla_ros.launching.fastdds import Needs
from vla_ros.nodes.common.middleware import ros_context
from vla_ros.nodes.motion.replies import Replies

with ros_context([], Needs(images=False, prompt_replies=True)):
    node = rclpy.create_node("server")
    service = node.create_service(Trigger, "serve", print)
    replies = Replies(node)
    while (taken := service.handle.service_take_request(Trigger.Request))[0] is None:
        time.sleep(0.01)
    began_s = time.monotonic()
    service.send_response(Trigger.Response(), taken[1])
    print(time.monotonic() - began_s, len(replies._waiting), flush=True)
"""
# Its replies go to a partition, which ROS's graph does not show.
DEAF_CLIENT = """<profiles><data_reader profile_name="client">
<qos><partition><names><name>elsewhere</name></names></partition></qos>
<historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy></data_reader></profiles>"""
CALLER = """
import time, rclpy
from std_srvs.srv import Trigger
rclpy.init()
client = rclpy.create_node("caller").create_client(Trigger, "serve")
while True:
    client.call_async(Trigger.Request())
    time.sleep(0.1)
"""


def test_it_works_with_its_output_full_and_faults_when_its_parent_is_killed():
    unread, output = os.pipe()
    os.write(output, bytes(fcntl.fcntl(output, fcntl.F_GETPIPE_SZ)))
    command = node_command(sys.executable, "motion_node", [], {"config": "so101"})
    with (
        probing(None) as probe,
        subprocess.Popen(
            [sys.executable, "-c", PARENT, *command], stdout=output, stderr=output
        ) as parent,
    ):
        Cell(probe.node, "so101")
        probe.wait_for(lambda: children(parent.pid))
        (pid,) = children(parent.pid)
        try:
            probe.wait_for(lambda: probe.call(names.HOME).success)
            parent.kill()
            probe.wait_for_state("fault: the program that started motion_node has ended")
        finally:
            os.kill(pid, signal.SIGTERM)
            os.close(unread)
            os.close(output)
        probe.wait_for(lambda: not probe.node.count_publishers(names.STATE))


def test_a_reply_does_not_wait_for_a_client_that_cannot_be_reached(tmp_path):
    if "fastrtps" not in os.environ["RMW_IMPLEMENTATION"]:
        pytest.skip("the middleware is not Fast DDS")
    (profile := tmp_path / "deaf.xml").write_text(DEAF_CLIENT)
    deaf = os.environ | {f"FAST{n}_DEFAULT_PROFILES_FILE": str(profile) for n in ("DDS", "RTPS")}
    with subprocess.Popen([sys.executable, "-c", CALLER], env=deaf) as caller:
        try:
            said = subprocess.check_output([sys.executable, "-c", UNMATCHED], timeout=PATIENCE_S)
        finally:
            caller.kill()
    waited_s, kept = said.split()[-2:]
    assert float(waited_s) < 0.09  # rmw_fastrtps's own wait is 0.1 s
    assert int(kept) == 1
