import gc
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from vla_ros.launching import isolation
from vla_ros.policies.importing import collector_paused

pytest_plugins = ["support.lanes"]

# Whatever the environment says, no test may reach a real robot.
isolation.isolate_this_process(isolation.claim_domain())
# Nor may one leave logs or fault bags in the user's home.
_ROS_HOME = TemporaryDirectory(prefix="vla_ros_tests_", ignore_cleanup_errors=True)
os.environ["ROS_HOME"] = _ROS_HOME.name
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# The nodes find the tests' own policies by entry point, as they would a user's.
_PATHS = (str(Path(__file__).parent / "back_ends"), os.environ.get("PYTHONPATH"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, and searching it for garbage takes seconds."""
    with collector_paused():
        result = yield
        gc.freeze()
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path, parent):
    """launch_testing's plugin would import each file, and one that skips itself would skip all."""
    if module_path.name != "test_grasp_launch.py":
        return pytest.Module.from_parent(parent, path=module_path)


@pytest.fixture(autouse=True)
def _domains_given_back(request):
    """The workers share a few dozen. One in which nodes may have been killed is not used again."""
    held = len(isolation._claims)
    yield
    while len(isolation._claims) > held and not request.node.get_closest_marker("live"):
        isolation._claims.pop().close()


def shared(name):
    folder = Path(__file__).parents[2] / "shared" / name
    if not folder.is_dir():
        pytest.skip(f"the third-party files in ../shared/{name} are absent")
    return folder


@pytest.fixture(scope="session")
def recordings():
    return shared("recordings")


@pytest.fixture(scope="session")
def vectors():
    return shared("vectors")


@pytest.fixture(scope="session")
def shipped_policy():
    from vla_ros import load_policy

    return load_policy("compact", "pick")


@pytest.fixture(scope="session")
def echo_model(tmp_path_factory):
    from support.planners import save_echo_model

    return save_echo_model(tmp_path_factory.mktemp("echo"))


@pytest.fixture
def graphs():
    """Collects each graph that torch.compile traces, and runs it as it is."""
    import torch

    traced = []
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=lambda graph, _: traced.append(graph) or graph):
        yield traced
    torch.compiler.reset()


@pytest.fixture(scope="session")
def tiny_openvla(tmp_path_factory):
    from support.tiny_openvla import write_base

    return write_base(tmp_path_factory.mktemp("tiny_openvla"))
