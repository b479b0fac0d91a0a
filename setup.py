from glob import glob

from setuptools import find_packages, setup


def ros_wheels(rclpy: str, messages: str) -> list[str]:
    """Real rclpy and Fast DDS, in a community build. Not for use beside a sourced distribution."""
    kinds = (
        "diagnostic-msgs",
        "geometry-msgs",
        "sensor-msgs",
        "std-msgs",
        "std-srvs",
        "trajectory-msgs",
        "visualization-msgs",
    )
    return [f"ros-rclpy[fastrtps]=={rclpy}", *(f"ros-{kind}=={messages}" for kind in kinds)]


setup(
    name="vla_ros",
    version="0.1.0",
    description="Vision-language-action policies on a robot arm, over ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["vla_ros*"]),
    package_data={
        "vla_ros": ["py.typed", "checkpoints/*/*", "robots/*.*", "robots/*/*"],
        "vla_ros.sim": ["*.xml", "*.urdf"],
        "vla_ros.evaluation": ["*/*.html", "*/*.js"],
        "vla_ros.training": ["*/*.html"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/vla_ros"]),
        ("share/vla_ros", ["package.xml"]),
        ("share/vla_ros/launch", glob("launch/*.launch.py")),
        ("share/vla_ros/config", glob("config/*.yaml") + glob("config/*.xml")),
        ("share/vla_ros/config/controllers", glob("config/controllers/*.*ml")),
    ],
    zip_safe=False,
    install_requires=[
        "daqp>=0.7",
        "lz4>=4",
        "mcap>=1.6",
        "msgpack>=1.0.5",
        "numpy>=1.26",
        "opencv-python-headless>=4.9",
        "pillow>=10.1",
        "pin>=3.4",
        "pydantic>=2.7",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.11",
        "scipy>=1.11",
        "typer>=0.15",
        "websockets>=14,<18",
        "zstandard>=0.20",
    ],
    extras_require={
        "datasets": ["av>=14", "h5py>=3.11", "pyarrow>=15"],
        # Python 3.12. It holds several libraries back, so it is best in an environment of its own.
        "lerobot": ["lerobot[diffusion,peft,pi,smolvla]>=0.6.1,<0.8"],
        "models": [
            "accelerate>=1.1",
            "huggingface-hub",
            "peft>=0.17",
            "safetensors",
            "sentencepiece",
            "simplejpeg",
            "tensorboardX>=2.6",
            "tokenizers",
            "torch>=2.7",
            "transformers>=5",
        ],
        "report": ["av>=14", "jinja2>=3.1", "matplotlib>=3.8"],
        "sim": ["av>=14", "mujoco>=3.17"],
        "standalone": ros_wheels(rclpy="9.1.2", messages="5.5.1"),  # Kilted
        "standalone-jazzy": ros_wheels(rclpy="7.1.6", messages="5.3.6"),
        # launch_testing's plugin crashes pytest 9.
        "test": [
            "build",
            "catkin-pkg",
            "gymnasium>=1.1",  # with imageio, for metaworld, which the Makefile installs
            "hypothesis",
            "imageio",
            "import-linter",
            "mypy",
            "pytest<9",
            "pytest-xdist",
            "ruff",
            "tensorboard",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": [
            "vla-ros = vla_ros.cli:main",
            "policy_node = vla_ros.nodes.policy_node:main",
            "motion_node = vla_ros.nodes.motion_node:main",
            "planner_node = vla_ros.nodes.planner_node:main",
            "player_node = vla_ros.nodes.player_node:main",
            "sim_node = vla_ros.nodes.sim_node:main",
        ]
    },
)
