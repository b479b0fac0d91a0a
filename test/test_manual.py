"""Follows the README and the manual as a reader would: in order, in one folder.

Each fenced example is taken from the Markdown. One that cannot run here is checked as far as it
can be, and skipped with the reason. A command that no rule below knows fails.
"""

import ast
import os
import re
import runpy
import shlex
import sys
import textwrap
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

from vla_ros import Contract, names
from vla_ros.cli import app
from vla_ros.config import load_config, load_platform
from vla_ros.config.keys import keys_of
from vla_ros.parameter_file import find_config
from vla_ros.planner.labelled import read_labelled

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
# In the order of the README's table, which is the order in which their files get made.
_LISTED = re.findall(r"\((docs/\S+?\.md)\)", README.read_text().partition("## Manual")[2])
PAGES = [README, *(ROOT / page for page in _LISTED)]
FENCE = re.compile(r"^( *)```(\w*) ?(\S*)\n(.*?)^\1```$", re.M | re.S)
ROBOT = Path("my_robot.yaml")

# The first pattern that matches a command says why it is only checked.
NOT_RUN = {
    r"vla-ros (demo|run|record|serve|doctor --)": "it runs in real time, as the live tests do",
    r"vla-ros inspect --live": "it needs a running robot, which a live test gives it",
    r"vla-ros call ": "it needs running nodes, which a live test gives it",
    r"vla-ros (plan|tune|train .*--vision-encoder) ": "it downloads a large model",
    r"vla-ros train .*--init openvla/": "it downloads a large model, and needs a GPU",
    r"vla-ros payload ": "it needs a bag of a tool being tilted, as its own tests make",
    r"python benchmarks/robot_shapes.py ": "it needs the maker's description package",
    r"accelerate launch ": "it needs GPUs",
    r"openssl req ": "it makes a certificate, as the test of TLS does",
    r"(\w+=\S+ )*ros2 ": "it needs a ROS distribution",
    r"make |\S*pip'? install |rosdep install |python\S* -m (colcon|venv) ": "it installs",
    r"source \S*(bin/activate|install/setup.bash)$|export ": "it sets up a shell",
    r"sudo sysctl ": "it changes the machine's settings",
    r"ssh -N |tensorboard --logdir ": "it starts a program that is not ours, and never ends",
}
# Added to a command that is run, where the last of a repeated flag counts.
SMALLER = {
    r"vla-ros collect .*--out bags": "--episodes 2",
    r"vla-ros collect .*--out held_out": "--episodes 1",
    r"vla-ros train ": "--steps 2 --batch-size 4 --image-size 32",
    r"vla-ros rollout ": "--episodes 1 --config brief.yaml",
    r"python examples/": "--epochs 1",
}


@dataclass(frozen=True)
class Example:
    """One shell command, or a whole block in another language. `file` is the reader's to save."""

    page: Path
    language: str
    text: str
    file: str = ""

    def __str__(self):
        return f"{self.page.stem}: {self.file or self.text.splitlines()[0][:70].strip()}"


def examples_in(page):
    for _, language, file, body in FENCE.findall(page.read_text()):
        if language == "sh":
            for line in body.replace("\\\n", " ").splitlines():
                yield Example(page, language, shlex.join(shlex.split(line, comments=True)))
        elif language != "text":
            named = re.match(r"# (\S+\.\w+)\n", body)
            yield Example(page, language, textwrap.dedent(body), named[1] if named else file)


def unrepeated(examples):
    """The manual repeats the README's commands, and a reader would not."""
    first = {}
    for example in examples:
        first.setdefault(example.text, example)
    return list(first.values())


EXAMPLES = unrepeated(example for page in PAGES for example in examples_in(page))


def look_up(table, command):
    return next((value for pattern, value in table.items() if re.match(pattern, command)), "")


def check_verb(verb, *arguments):
    options = get_command(app).commands[verb].make_context(verb, list(arguments)).params
    if verb == "call":
        assert f"vla/{options['service']}" in vars(names).values()
    if options.get("config"):
        platform = load_platform(options["config"], {})
        if options.get("labelled"):
            assert read_labelled(Path(options["labelled"]), platform.planner_settings(), {}, None)


def launch_arguments(file):
    """Read the source, since `launch` may be absent: the tables' keys, and what is declared."""
    found = []
    for node in ast.walk(ast.parse((ROOT / "launch" / file).read_text())):
        if isinstance(node, ast.Dict):
            found += node.keys
        elif isinstance(node, ast.Call) and "declare" in ast.unparse(node.func).lower():
            found += node.args[:1]
    return {node.value for node in found if isinstance(node, ast.Constant)}


def check_make(words):
    makefile = (ROOT / "Makefile").read_text()
    settings = dict(word.split("=", 1) for word in words if "=" in word)
    (target,) = (word for word in words if "=" not in word)
    assert re.search(rf"^{target}:", makefile, re.M)
    assert all(f"$({name})" in makefile for name in settings)
    if target == "demo":
        check_verb("demo", *shlex.split(settings.get("ARGS", "")))


def check(words):
    """Hold a command that is not run against whatever of ours it names."""
    while re.fullmatch(r"[A-Z_]+=.*", words[0]):
        words = words[1:]
    ours = {f"/{value}" for key, value in vars(names).items() if key.isupper()}
    match words:
        case ["vla-ros", *rest] | ["accelerate", _, _, _, _, "-m", "vla_ros.cli", *rest]:
            check_verb(*rest)
        case ["ros2", "launch", "vla_ros", file, *rest]:
            given = dict(word.split(":=") for word in rest)
            assert set(given) <= launch_arguments(file)
            keys = ("policy", "checkpoint", "preset", "server_python", "instruction")
            overrides = {key: given[key] for key in keys if key in given}
            load_config(given.get("config", "ur5e_sim"), overrides)
        case ["ros2", "service", "call", name, "std_srvs/srv/Trigger"]:
            assert name in ours
        case ["ros2", "topic", "echo", name]:
            assert name in ours
        case ["ros2", "bag", "record", "-o", _, *topics]:
            ur5e = load_config("ur5e")
            read = [ur5e.force.topic, *(stream.topic for stream in ur5e.joint_states.values())]
            assert set(topics) <= {*read, "/robot_description"}
        case ["python", script, *_] if script.endswith(".py"):
            assert (ROOT / script).is_file()
        case ["ros2", "param", "set", "/policy_node", key, value]:
            load_config(overrides={key: value})
        case ["ros2", "param", "describe", "/motion_node", key]:
            assert key in {each.name for each in keys_of(load_config())}
        case ["ros2", "param", "dump", node]:
            assert (ROOT / f"vla_ros/nodes{node}.py").is_file()
        case ["make", "-C", _, *rest] | ["make", *rest]:
            check_make(rest)
        case [_, "install", wanted] if extras := re.search(r"\[(.+)\]", wanted):
            for extra in extras[1].split(","):
                assert f'"{extra}": ' in (ROOT / "setup.py").read_text()
        case ["export", setting] if "$PWD/" in setting:
            assert (ROOT / setting.partition("$PWD/")[2]).is_file()
        case ["tensorboard", "--logdir", folder]:
            assert list(Path(folder).glob("events.*"))
        case ["ros2" | "accelerate", *_]:
            pytest.fail(f"nothing checks {shlex.join(words)}")


class Reader:
    """Does what each example says, and remembers how that went."""

    def __init__(self, patch):
        self._patch = patch
        self._outcomes = {}
        self._page, self._draft = None, None

    def outcome(self, wanted):
        """Return None, the reason for not running it, or its error. Earlier ones are done first."""
        for example in EXAMPLES[len(self._outcomes) : EXAMPLES.index(wanted) + 1]:
            try:
                self._outcomes[example] = self.follow(example)
            except (Exception, pytest.fail.Exception) as error:
                self._outcomes[example] = error
        return self._outcomes[wanted]

    def follow(self, example):
        if example.page != self._page and self._draft:
            ROBOT.write_text(self._draft)  # a page's additions to the config are its own
        self._page = example.page
        if example.file:
            Path(example.file).parent.mkdir(exist_ok=True)
            Path(example.file).write_text(example.text)
            if example.file == "contract.json":
                load_config().bind(Contract.load(example.file))
            return None  # a later command uses it
        return {"sh": self.run_command, "python": self._python, "yaml": self._add_to_config}[
            example.language
        ](example.text)

    def run_command(self, command):
        words = shlex.split(f"{command} {look_up(SMALLER, command)}")
        if words[:2] == ["pip", "install"] and Path(words[2], "pyproject.toml").is_file():
            self._offer_entry_point(Path(words[2]).resolve())
        if reason := look_up(NOT_RUN, command):
            check(shlex.split(command))
            return reason
        if words[0] == "vla-ros":
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
            assert "--out" not in words or any(Path(words[words.index("--out") + 1]).iterdir())
        elif words[0] == "python":
            self._patch.setattr(sys, "argv", words[1:])
            runpy.run_path(words[1], run_name="__main__")
        else:
            pytest.fail(f"{command} is not run, and NOT_RUN gives no reason")
        return None

    def _offer_entry_point(self, project):
        """Do what pip would, without building a wheel."""
        text = (project / "pyproject.toml").read_text()
        group, line = re.search(r'entry-points\."(.+)"\]\n(.+)', text).groups()
        (info := Path("site", f"{project.name}-1.0.dist-info")).mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {project.name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{line}\n".replace('"', ""))
        self._patch.syspath_prepend(info.parent.resolve())
        self._patch.syspath_prepend(project)

    def _python(self, code):
        if "vla_ros.nodes" in code:
            compile(code, "the manual", "exec")
            exec(code.splitlines()[0], {})
            return "it starts a node, and needs message_filters"
        exec(code, {})
        return None

    def _add_to_config(self, fragment):
        self._draft = self._draft or ROBOT.read_text()
        document = yaml.safe_load(ROBOT.read_text())
        parameters = document["/**"]["ros__parameters"]
        for key, value in yaml.safe_load(fragment).items():
            parameters[key] = parameters.get(key, {}) | value if isinstance(value, dict) else value
        ROBOT.write_text(yaml.safe_dump(document))
        load_config(ROBOT)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "examples").symlink_to(ROOT / "examples")
    for camera in ("scene", "wrist"):
        Image.new("RGB", (160, 120), "grey").save(folder / f"{camera}.png")
    brief = find_config("ur5e_sim").read_text() + "    motion: {max_episode_s: 0.5}\n"
    (folder / "brief.yaml").write_text(brief)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        # These find their caches on import. Moved, they would fetch a model and list fonts again.
        import_module("huggingface_hub.constants")
        import_module("matplotlib.font_manager")
        patch.setattr(os, "sched_getaffinity", lambda _: {0})  # `collect` starts one worker
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield Reader(patch)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_an_example_works(example, reader):
    outcome = reader.outcome(example)
    if isinstance(outcome, BaseException):
        raise outcome
    if outcome:
        pytest.skip(f"checked but not run, because {outcome}")


@pytest.mark.parametrize(
    "command",
    [
        "curl example.org",
        "vla-ros run --speed 2",
        "vla-ros demo --config no_such_robot",
        "ros2 launch vla_ros grasp.launch.py robot:=fr3",
        "ros2 service call /vla/go std_srvs/srv/Trigger",
        "ros2 bag play bags",
        "make everything",
        "pip install '.[gpu]'",
    ],
)
def test_a_wrong_or_unknown_command_is_not_passed_over(command, reader):
    with pytest.raises((Exception, pytest.fail.Exception)):
        reader.run_command(command)


def test_no_page_or_block_escapes():
    assert set(PAGES) == {README, *(ROOT / "docs").rglob("*.md")}
    for page in PAGES:
        assert "```" not in FENCE.sub("", page.read_text()), page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_within_sentences_name_what_exists(page):
    verbs = get_command(app).commands
    for span in re.findall(r"`([^`]+)`", FENCE.sub("", page.read_text())):
        words = span.split()
        flags = {word for word in words if word.startswith("--")}
        match words:
            case ["vla-ros", verb, *_] | [verb, _, *_] if verb in verbs or words[0] == "vla-ros":
                known = {name for option in verbs[verb].params for name in option.opts}
                assert flags <= known, span
            case ["python", script, *_]:
                source = (ROOT / script).read_text() + (ROOT / "benchmarks/trials.py").read_text()
                assert all(f'"{flag}"' in source for flag in flags), span
            case ["pytest", *rest]:
                assert all(list(ROOT.glob(word)) for word in rest if word[0] != "-"), span
            case ["make", _, *_]:
                check_make(shlex.split(span)[1:])


def test_the_reference_lists_each_launch_argument():
    text = (ROOT / "docs/reference/command-line.md").read_text()
    for file in (ROOT / "launch").glob("*.launch.py"):
        row = re.search(rf"^\| `{file.name}` \|(.*)", text, re.M)[1]
        assert set(re.findall(r"`(\w+)`", row)) == launch_arguments(file.name)
