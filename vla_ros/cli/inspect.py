"""`vla-ros inspect`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, printable, progress
from vla_ros.errors import ConfigError

Figures = Mapping[str, Any]
_HEADINGS = ("Topic", "Type", "Count", "Rate", "Longest gap", "Stamp delay")


def inspect(
    path: Annotated[Path, Argument(help="A bag: its folder, or a .mcap, .db3 or .bag file.")],
    draft_config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a robot's file for this bag, to be checked."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show what a bag holds: rates, gaps, stamp delays, joints and encodings."""
    from vla_ros.recordings.bags import open_bag
    from vla_ros.recordings.statistics import TopicStatistics

    if draft_config and (draft_config.exists() or draft_config.is_symlink()):
        raise ConfigError(f"{draft_config} exists already. Give --draft-config a new name.")
    output, bars = Output(as_json), progress()
    bars.live.transient, bars.disable = True, not bars.console.is_terminal
    with open_bag(path) as bag, bars:
        topics = {(t.name, t.type): TopicStatistics(t.name, t.type) for t in bag.topics}
        total = sum(topic.count for topic in bag.topics)
        for message in bars.track(bag.messages(), total, description="Reading"):
            topics[message.topic, message.type].add(message)
        if draft_config:
            from vla_ros.recordings.draft.text import Draft

            draft = Draft(bag, list(topics.values()))
    figures = {
        "path": str(bag.path),
        "messages": sum(topic.timing.count for topic in topics.values()),
        "start_ns": bag.start_ns,
        "duration_s": (bag.end_ns - bag.start_ns) / 1e9,
        "topics": [topic.figures() for topic in topics.values()],
        "warnings": bag.warnings,
    }
    lines = [] if as_json else list(_describe(figures))
    lines += [f"Warning: {warning}" for warning in bag.warnings]
    if draft_config:
        draft_config.parent.mkdir(parents=True, exist_ok=True)
        with draft_config.open("x", encoding="utf-8") as file:
            file.write(draft.text)
        figures["draft"] = {"path": str(draft_config), "missing": draft.missing}
        lines += ["", f"Wrote {draft_config}. Check each GUESS and PLACEHOLDER.", *draft.missing]
    for line in lines:
        output.say(printable(line))
    output.figures(figures)


def _describe(bag: Figures) -> Iterator[str]:
    yield f"{bag['path']}: {bag['messages']} messages in {_duration(bag['duration_s'])}"
    if not bag["topics"]:
        return
    rows = [_HEADINGS, *map(_row, bag["topics"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row, topic in zip(rows, [None, *bag["topics"]], strict=True):
        cells = zip(row, "<<>>>>", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()
        yield from (f"    {detail}" for detail in (_details(topic) if topic else ()))


def _row(topic: Figures) -> tuple[str, ...]:
    rate_hz, gap_s, delay_s = topic["rate_hz"], topic["max_gap_s"], topic["stamp_delay_s"]
    return (
        printable(topic["topic"]),
        printable(topic["type"]),
        str(topic["count"]),
        "" if rate_hz is None else f"{_number(rate_hz)} Hz",
        "" if gap_s is None else _duration(gap_s),
        "" if delay_s is None else _duration(delay_s["median"]),
    )


def _details(topic: Figures) -> Iterator[str]:
    if topic["joints"]:
        yield f"joints: {', '.join(topic['joints'])}"
    for image in topic["images"]:
        yield f"images: {image['width']}x{image['height']} {image['encoding']}"
    if topic["zero_stamps"]:
        yield f"stamps that are zero: {topic['zero_stamps']}"
    if topic["stuck_stamps"]:
        yield f"stamps that repeat or go back: {topic['stuck_stamps']}"
    if topic["unusable"]:
        yield f"unusable as input: {topic['unusable']}, because {topic['why_unusable']}"


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    return f"{_number(seconds)} s" if abs(seconds) >= 0.9995 else f"{_number(1000 * seconds)} ms"
