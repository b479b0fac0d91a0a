"""What `plan` and `tune` share: their options, and the settings that follow from them."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from vla_ros.cli import options
from vla_ros.errors import InputError, suggest
from vla_ros.launching.description import given

if TYPE_CHECKING:
    from vla_ros.config.planner import PlannerSettings

Values = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Fills a blank in the question; repeatable. Senna's are speed and command.",
    ),
]
Question = Annotated[
    str | None, Option(metavar="TEXT", help="For vlm: what to ask. {KEY} is a blank.")
]
Vocabulary = Annotated[
    list[str] | None,
    Option(
        metavar="PART=WORD,...",
        help="For vlm: the words that one part of the answer may be; repeatable.",
    ),
]
ImageRoot = Annotated[
    Path | None,
    Option(metavar="DIR", help="The folder of the set's images. Default: the set's own."),
]
ConfigName = Annotated[
    str | None,
    Option(metavar="FILE", help="Take the planner from this config, or from a shipped one."),
]


def overrides_of(
    flags: Mapping[str, str | None], vocabulary: Mapping[str, Any] | list[str] | None
) -> dict[str, Any]:
    """Return the flags that were given, under the keys of the config's planner section."""
    if not isinstance(vocabulary, Mapping):
        pairs = options.key_values(vocabulary, "--vocabulary")
        vocabulary = {part: words.split(",") for part, words in pairs.items()}
    return {**given(flags), **{f"vocabulary.{part}": each for part, each in vocabulary.items()}}


def settings_and_values(
    config: str | None, overrides: Mapping[str, Any], pairs: list[str] | None
) -> tuple["PlannerSettings", dict[str, str]]:
    """Return the planner's settings, and the values that the config and --set give its blanks."""
    from vla_ros.config import load_platform, validated
    from vla_ros.config.planner import INSTRUCTION, PlannerSettings

    if config is not None:
        platform = load_platform(config, {f"planner.{key}": v for key, v in overrides.items()})
        settings = platform.planner_settings()
        values = {INSTRUCTION: platform.instruction} if platform.instruction else {}
    elif "kind" in overrides:
        settings, values = validated(PlannerSettings, overrides, "Bad setting for the planner"), {}
    else:
        raise BadParameter("give senna or vlm, or a --config.", param_hint="--planner")
    for key, text in options.key_values(pairs, "--set").items():
        if key not in settings.blanks:
            hint = suggest(key, settings.blanks) if settings.blanks else "It has none."
            raise InputError(f"The question has no blank '{key}'. {hint}")
        values[key] = text
    return settings, values
