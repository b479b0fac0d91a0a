"""The nodes and doctor on ros2_control's own admittance controller."""

import pytest

from vla_ros.launching.ros2_control import ADMITTANCE, controller_packages, why_unavailable

if _WHY := why_unavailable(*controller_packages(yields=True)):
    pytest.skip(_WHY, allow_module_level=True)

from real_controller.wipes import wiping

from vla_ros.config import load_config
from vla_ros.doctor.graph import connections
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.doctor import graph_survey
from vla_ros.sim.panel import CLEANING_N

pytestmark = pytest.mark.live


def test_the_panel_is_rubbed_gently_with_no_fault_and_doctor_sees_the_chain():
    with wiping(episodes=1) as onlooker:
        onlooker.wait_for(lambda: "running" in onlooker.states)
        doctor, found = PollingNode("doctor", context=onlooker.context), []
        for topic in ({}, {"arm.admittance_topic": f"{ADMITTANCE}/status"}):
            config = load_config("ur5e_sim", topic)
            findings = connections(config, graph_survey.survey(doctor, config))
            found += [finding for finding in findings if ADMITTANCE in finding.text]
        doctor.destroy_node()
        (outcome,) = onlooker.outcomes_to_the_end(1)
    # The policy may miss a spot. How often is for benchmarks/real_wipes.py to say.
    assert outcome.result in ("success", "timeout")
    assert CLEANING_N < outcome.peak_force_n < 40
    assert not [state for state in onlooker.states if state.startswith("fault")]
    undeclared, declared = found
    assert "without a bound" in undeclared.text
    assert not undeclared.note
    assert "At 1000 N/m, a steady 30 N" in declared.text
    assert declared.note
