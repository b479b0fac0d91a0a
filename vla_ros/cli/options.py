"""Options that several verbs share. One left out takes its value from the config."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from vla_ros.errors import ConfigError, RecordingError
from vla_ros.launching.isolation import checked_namespace
from vla_ros.parameter_file import DEFAULT_CONFIG

if TYPE_CHECKING:
    from vla_ros.config import Config
Degrees = Annotated[bool, Option("--degrees", help="A dataset's angles are in degrees.")]
GripperRange = Annotated[
    str | None, Option(metavar="OPEN,CLOSED", help="A dataset's gripper values.")
]
ColorOrder = Annotated[
    str | None, Option(metavar="rgb|bgr", help="The order of the channels in a dataset's images.")
]
OutcomeList = Annotated[
    str | None,
    Option(
        "--outcomes",
        metavar="LIST",
        help="The episodes that count, such as succeeded,failed,faulted; or all. Default: "
        "succeeded,unknown.",
    ),
]


def _namespace(text: str) -> str:
    try:
        return checked_namespace(text)
    except ConfigError as error:
        raise BadParameter(str(error)) from error


Bags = Annotated[list[Path], Argument(metavar="PATH", help="Bags, or folders of bags.")]
Demonstrations = Annotated[
    list[Path],
    Argument(metavar="PATH", help="Bags, LeRobot or HDF5 datasets, or folders of them."),
]
ConfigName = Annotated[
    str, Option("--config", metavar="FILE", help="A robot's config, or the name of a shipped one.")
]
ConfigForBags = Annotated[
    str | None,
    Option(
        "--config",
        metavar="FILE",
        help="A robot's config, or the name of a shipped one. Default for bags: ur5e_sim.",
    ),
]
PolicyKind = Annotated[
    str | None,
    Option(
        "--policy",
        metavar="KIND",
        help="compact, openvla, openvla-oft, lerobot, remote or a plug-in.",
    ),
]
Checkpoint = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A folder, a hub name, a server's address, or a simulated task's name.",
    ),
]
Preset = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="For a checkpoint with no contract: bridge, libero, aloha, droid, or a contract file.",
    ),
]
PolicyOptions = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="A setting of the policy's back end; repeatable."),
]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
ServerPython = Annotated[
    str | None,
    Option(metavar="FILE", help="Run the policy as a server, in this Python interpreter."),
]
Task = Annotated[
    str | None, Option(metavar="NAME", help="The simulated task: pick, place, press or wipe.")
]
Episodes = Annotated[int, Option(min=1, metavar="N", help="How many episodes.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Chooses the random layouts.")]
Instruction = Annotated[
    str | None,
    Option(
        metavar="TEXT", help="The task in words. In simulation {color} and {target} are filled in."
    ),
]
Color = Annotated[
    str | None, Option(metavar="NAME", help="The target block's colour. Default: a random one.")
]
Target = Annotated[
    str | None,
    Option(metavar="NAME", help="For the task place: plate or tray. Default: a random one."),
]
Light = Annotated[float | None, Option(metavar="X", help="The lamp's brightness; 1 is normal.")]
Controller = Annotated[
    str | None,
    Option(metavar="KIND", help="The simulated arm's controller: imitation or ros2_control."),
]
Stiff = Annotated[
    bool, Option("--stiff", help="For the task wipe: leave out the admittance controller.")
]
DelayMs = Annotated[
    int, Option(min=0, max=600_000, metavar="MS", help="Count each inference as taking this long.")
]
DomainId = Annotated[
    int | None, Option(metavar="N", help="The ROS domain. A simulation picks a free one.")
]
DomainToJoin = Annotated[
    int | None,
    Option(
        "--domain-id",
        metavar="N",
        help="The ROS domain. For a simulation, the one that it printed.",
    ),
]
Namespace = Annotated[
    str,
    Option(
        "--namespace",
        metavar="NAME",
        callback=_namespace,
        help="The robot's ROS namespace, in which the config's relative topics lie.",
    ),
]
BagNamespace = Annotated[
    str,
    Option(
        "--namespace",
        metavar="NAME",
        callback=_namespace,
        show_default=False,
        help="For bags that hold several robots: the namespace of the one to read.",
    ),
]
UseSimTime = Annotated[
    bool,
    Option("--use-sim-time", help="Go by /clock. Default: if the robot's joint states do."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object; the rest goes to stderr.")]


def policy_overrides(
    policy: str | None,
    checkpoint: str | None,
    preset: str | None,
    pairs: list[str] | None,
    device: str | None,
    server_python: str | None = None,
) -> dict[str, str | None]:
    """Return the options of a verb that loads a policy, under the config's keys."""
    overrides = {"policy": policy, "checkpoint": checkpoint, "preset": preset, "device": device}
    overrides["server_python"] = server_python
    own = key_values(pairs, "--option")
    return overrides | {f"options.{key}": value for key, value in own.items()}


def config_for_bags(config: str | None, namespace: str) -> "Config | None":
    """Load the config of a verb that also reads datasets, which need none."""
    from vla_ros.config import load_config

    if config is None and namespace == "/":
        return None
    return load_config(config or DEFAULT_CONFIG, namespace=namespace)


def key_values(pairs: list[str] | None, flag: str) -> dict[str, str]:
    values = {}
    for pair in pairs or ():
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key.isidentifier() or not value:
            raise BadParameter(f"'{pair}' is not KEY=VALUE.", param_hint=flag)
        values[key] = value
    return values


def gripper_ends(text: str | None) -> tuple[float, float] | None:
    """Parse --gripper-range, if it was given."""
    if text is None:
        return None
    try:
        opened, closed = map(float, text.split(","))
    except ValueError:
        message = f"{text!r} is not OPEN,CLOSED, such as 100,0."
        raise BadParameter(message, param_hint="--gripper-range") from None
    return opened, closed


def check_new_folder(out: Path | None) -> None:
    """Refuse an --out that holds anything, before the work and not after it."""
    if out is not None and out.exists() and (out.is_file() or any(out.iterdir())):
        raise RecordingError(f"{out} exists already. Give a new folder as --out.")
