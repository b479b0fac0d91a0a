"""Options that several verbs share. One left out takes its value from the config."""

from typing import Annotated

from typer import Option

ConfigName = Annotated[
    str, Option("--config", help="A robot's file, or the name of a shipped one.")
]
PolicyKind = Annotated[str | None, Option("--policy", help="The kind of policy: compact.")]
Checkpoint = Annotated[
    str | None, Option(help="A checkpoint folder, or the name of a shipped one.")
]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
Task = Annotated[str | None, Option(help="The simulated task: pick.")]
Episodes = Annotated[int, Option(min=1, help="How many episodes.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Chooses the random layouts.")]
Instruction = Annotated[
    str | None, Option(help="The task in words. In simulation {color} stands for the target's.")
]
Color = Annotated[str | None, Option(help="The target block's colour. Default: a random one.")]
Light = Annotated[float | None, Option(help="The lamp's brightness; 1 is normal.")]
DomainId = Annotated[int | None, Option(help="The ROS domain. A simulation picks a free one.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object; the rest goes to stderr.")]
