"""What every verb has in common: its help, and how its words reach the terminal."""

import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from vla_ros.cli import app
from vla_ros.cli.output import Output, aligned

VERBS = get_command(app).commands

LIST_IMPORTS = """
import sys
from vla_ros.cli import app
for words in [[], *([verb] for verb in sys.argv[1:])]:
    assert app([*words, "--help"], standalone_mode=False) == 0
print(*sys.modules, file=sys.stderr)
"""
# Typer itself imports pydantic. What takes longer is building our models with it.
HEAVY = {"vla_ros.schema", "numpy", "rich", "rclpy", "torch", "cv2", "PIL", "mujoco", "rosbags"}


def test_no_help_waits_for_a_heavy_import():
    command = [sys.executable, "-c", LIST_IMPORTS, *VERBS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("Usage:") == 1 + len(VERBS)
    assert "typer" in done.stderr.split()
    assert not HEAVY & set(done.stderr.split())


def test_the_list_of_verbs_cuts_no_summary_short():
    listing = CliRunner().invoke(app, ["--help"], terminal_width=78).stdout
    lines = listing.partition("Commands:\n")[2].splitlines()[: len(VERBS)]
    assert [line.split()[0] for line in lines] == list(VERBS)
    assert not [line for line in lines if line.endswith("...")]


@pytest.mark.parametrize("verb", VERBS)
def test_each_option_says_what_it_takes_and_does(verb):
    for parameter in VERBS[verb].params:
        assert parameter.help, parameter.name
        assert parameter.metavar or parameter.is_flag, parameter.name


def test_a_name_cannot_drive_the_terminal(capsys):
    output = Output(as_json=False)
    output.say("one\n\x1b[2J")
    output.lines(["a\nb"])
    assert capsys.readouterr().out == "one\n\\x1b[2J\na\\nb\n"


def test_nor_can_one_that_an_error_quotes():
    command = [sys.executable, "-m", "vla_ros.cli", "export", "bags", "--out", "dataset"]
    command += ["--config", "\x1b[2J"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "'\\x1b[2J' is neither a file nor a shipped config" in done.stderr


def test_columns_line_up():
    assert aligned([("a", "1", "{}"), ("bcd", "23", "")], "<><") == ["a     1  {}", "bcd  23"]
