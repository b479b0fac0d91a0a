"""What users install: the wheel, built from the source archive, and package.xml."""

import ast
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from catkin_pkg.package import parse_package
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
FOLDERS = ("vla_ros", "launch", "config", "resource")
ROS_MODULE = re.compile(r"rclpy|launch(_\w+)?|message_filters|cv_bridge|\w+_(msgs|srvs|interfaces)")
# replay.launch.py starts `ros2 bag play` and calls its service. Launch files read YAML.
NEVER_IMPORTED = {
    "python3-yaml",
    "ros2bag",
    "ros2launch",
    "rosbag2_interfaces",
    "rosbag2_storage_default_plugins",
    "rosbag2_storage_mcap",
}
STARTED_BY_TESTS = {
    "ros2lifecycle",
    "ros2node",
    "ros2param",
    "controller_manager",
    "forward_command_controller",
    "joint_state_broadcaster",
    "joint_trajectory_controller",
}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if path.is_file()}


def ros_imports(*folders):
    modules = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return set(filter(ROS_MODULE.fullmatch, (module.partition(".")[0] for module in modules)))


def pins(name):
    lines = (ROOT / name).read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    # From a copy: in a checkout, setuptools also takes the files that an earlier build listed.
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(path, source)
    python("-m", "build", "--no-isolation", source)
    (wheel,) = source.glob("dist/*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "-t", target, wheel)
    return target


@pytest.fixture(scope="module")
def distribution(installed):
    return Distribution.at(next(installed.glob("*.dist-info")))


@pytest.fixture(scope="module")
def manifest():
    warnings = []
    package = parse_package(ROOT, warnings)
    assert not warnings
    return package


def test_the_wheel_holds_every_file(installed):
    share = installed / "share"
    assert files_in(installed / "vla_ros") == files_in(ROOT / "vla_ros")
    for name in ("config", "launch"):
        assert files_in(share / "vla_ros" / name) == files_in(ROOT / name)
    assert (share / "vla_ros/package.xml").is_file()
    assert (share / "ament_index/resource_index/packages/vla_ros").is_file()


def test_the_installed_package_finds_its_own_configs_and_checkpoints(installed, tmp_path):
    program = """
from vla_ros.config import load_config
from vla_ros.parameter_file import find_config
from vla_ros.policies.checkpoints import find_checkpoint

print(find_config("ur5e_sim"), find_checkpoint(load_config("ur5e_sim").checkpoint), sep="\\n")
"""
    paths = os.pathsep.join([str(installed), os.environ["PYTHONPATH"]])
    found = python("-c", program, cwd=tmp_path, env={**os.environ, "PYTHONPATH": paths})
    assert found.splitlines() == [
        str(installed / "share/vla_ros/config/ur5e_sim.yaml"),
        str(installed / "vla_ros/checkpoints/pick"),
    ]


def test_package_xml_describes_the_same_package_as_setup_py(manifest, distribution):
    ours = (manifest.name, manifest.version, manifest.description, *manifest.licenses)
    fields = ("Name", "Version", "Summary", "License")
    assert ours == tuple(distribution.metadata[field] for field in fields)
    assert manifest.get_build_type() == "ament_python"


def test_package_xml_lists_just_the_ros_packages_in_use(manifest):
    running = ros_imports("vla_ros", "launch")
    # Only `image_decoder: cv_bridge` needs it, and it brings all of OpenCV's development files.
    running.remove("cv_bridge")
    assert {each.name for each in manifest.exec_depends} == running | NEVER_IMPORTED
    testing = (ros_imports("test") | STARTED_BY_TESTS | {"cv_bridge", "python3-pytest"}) - running
    assert {each.name for each in manifest.test_depends} == testing


@pytest.mark.parametrize(
    ("extra", "wheels"), [("standalone", "kilted"), ("standalone-jazzy", "jazzy")]
)
def test_every_requirement_is_pinned_to_a_version_that_meets_it(distribution, extra, wheels):
    pinned = pins("constraints.txt") + pins(f"constraints-{wheels}.txt")
    extras = [{"extra": name} for name in (extra, "datasets", "models", "report", "sim", "test")]
    for needed in map(Requirement, distribution.requires):
        if needed.marker is None or any(map(needed.marker.evaluate, extras)):
            versions = [
                exact.version
                for pin in pinned
                for exact in pin.specifier
                if pin.name == needed.name.lower()
            ]
            assert versions, f"{needed} has no pin; run `make pins`"
            assert all(map(needed.specifier.contains, versions)), f"{needed}: run `make pins`"
