"""motion_node believes an admittance controller's offset only while it keeps coming."""

from sensor_msgs.msg import JointState

from vla_ros.launching.isolation import claim_domain
from vla_ros.nodes.motion.admittance_watch import AdmittanceWatch

from support.probe import probing
from support.streams import make_config

TOPIC = "/soft/status"


def test_a_silent_or_incomplete_status_holds_the_arm():
    setup = make_config(**{"arm.admittance_topic": TOPIC, "arm.tool_link": "tool"}).robot[0]
    with probing(claim_domain()) as probe:
        kept = []
        watch = AdmittanceWatch(probe.node, setup, TOPIC, kept.append)
        publisher = probe.node.create_publisher(JointState, TOPIC, 1)

        def problem_after(**offsets):
            publisher.publish(JointState(name=[*offsets], position=[*offsets.values()]))
            watch.look()
            watch.read()
            return watch.problem()

        assert "is silent" in watch.problem()
        probe.wait_for(lambda: "lacks a finite offset" in problem_after(a=0.1))
        probe.wait_for(lambda: problem_after(b=0.2, a=0.1) is None)
        assert watch.offset == (0.1, 0.2)
        assert (kept[-1].topic, list(kept[-1].deserialise().position)) == (TOPIC, [0.2, 0.1])
        probe.wait_for(lambda: "is silent" in (watch.problem() or ""))
