"""The scenarios under plain pytest, with the processes started as `vla-ros run` starts them."""

import pytest

from vla_ros.launching.description import describe
from vla_ros.launching.processes import running

from support.probe import probing
from support.scenarios import Scenarios

pytestmark = pytest.mark.live


class TestNodes(Scenarios):
    @pytest.fixture(scope="class", autouse=True)
    def _nodes(self, request):
        description = describe("ur5e_sim", {})
        with running(description) as processes, probing(description.isolated_domain) as probe:
            request.cls.probe = probe
            yield
        assert [process.returncode for process in processes.values()] == [0, 0, 0]

    def setup_method(self):
        self.setUp()
