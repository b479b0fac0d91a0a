import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from vla_ros.launching.isolation import claim_domain, isolate_this_process

# Whatever the environment says, no test may reach a real robot.
isolate_this_process(claim_domain())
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
