"""Options that several verbs share. One left out takes its value from the config."""

from typing import Annotated

from typer import BadParameter, Option

ConfigName = Annotated[
    str, Option("--config", help="A robot's file, or the name of a shipped one.")
]
PolicyKind = Annotated[
    str | None,
    Option("--policy", help="compact, openvla, openvla-oft, lerobot, remote or a plug-in."),
]
Checkpoint = Annotated[
    str | None, Option(help="A folder, a hub name, a server's address, or pick, place or press.")
]
Preset = Annotated[str | None, Option(help="bridge, libero, aloha, droid, or a contract file.")]
PolicyOptions = Annotated[list[str] | None, Option(help="KEY=VALUE for the policy; repeatable.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
ServerPython = Annotated[
    str | None, Option(help="Run the policy in this Python, as a server of its own.")
]
Task = Annotated[str | None, Option(help="The simulated task: pick, place or press.")]
Episodes = Annotated[int, Option(min=1, help="How many episodes.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Chooses the random layouts.")]
Instruction = Annotated[
    str | None, Option(help="The task in words. In simulation {color} and {target} are filled in.")
]
Color = Annotated[str | None, Option(help="The target block's colour. Default: a random one.")]
Target = Annotated[str | None, Option(help="In place: plate or tray. Default: a random one.")]
Light = Annotated[float | None, Option(help="The lamp's brightness; 1 is normal.")]
DelayMs = Annotated[int, Option(min=0, max=600_000, help="How long each inference takes.")]
DomainId = Annotated[int | None, Option(help="The ROS domain. A simulation picks a free one.")]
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
    for pair in pairs or ():
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key.isidentifier() or not value:
            raise BadParameter(f"'{pair}' is not KEY=VALUE.", param_hint="--option")
        overrides[f"options.{key}"] = value
    return overrides
