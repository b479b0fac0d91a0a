"""`vla-ros inspect`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, aligned, printable, progress
from vla_ros.errors import ConfigError, RecordingError

Figures = Mapping[str, Any]
_HEADINGS = ("Topic", "Type", "Count", "Rate", "Longest gap", "Stamp delay")


def inspect(
    path: Annotated[
        Path,
        Argument(
            metavar="PATH",
            help="A bag: its folder, or a .mcap, .db3 or .bag file. Or a dataset: a LeRobot "
            "folder, an HDF5 file, or a folder of ALOHA episodes.",
        ),
    ],
    draft_config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a first config for the robot in this bag."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show what a bag or dataset holds.

    Its topics, rates, gaps, stamp delays, joints and cameras.
    """
    if dataset := _dataset_at(path):
        if draft_config:
            raise ConfigError(f"--draft-config needs a bag's topics, but {dataset} is a dataset.")
        _inspect_dataset(dataset, as_json)
    else:
        _inspect_bag(path, draft_config, as_json)


def _dataset_at(path: Path) -> Path | None:
    """A folder stands for the one dataset within it, unless a bag is there too."""
    from vla_ros.recordings.datasets import find_recordings, is_dataset

    first, *others = find_recordings([path])
    if not is_dataset(first):
        return None
    if others and first != path:
        names = ", ".join(str(found.relative_to(path)) for found in (first, *others[:2]))
        names += ", ..." * len(others[2:3])
        raise RecordingError(f"{path} holds {len(others) + 1} datasets ({names}). Give one.")
    return first


def _inspect_dataset(path: Path, as_json: bool) -> None:
    from vla_ros.recordings.datasets import open_dataset
    from vla_ros.recordings.datasets.summary import summarise

    table, output, bars = open_dataset(path), Output(as_json), progress(transient=True)
    with bars:
        figures = summarise(table, bars.track(table.episodes, description="Reading"))
    lines = [] if as_json else list(_describe_dataset(figures))
    output.lines([*lines, *(f"Warning: {warning}" for warning in figures["warnings"])])
    output.figures(figures)


def _describe_dataset(dataset: Figures) -> Iterator[str]:
    fps, lengths, told = dataset["fps"], dataset["episode_lengths"], dataset["instructions"]
    rate = f"at {fps:g} Hz, {_duration(dataset['frames'] / fps)}" if fps else "at an unstated rate"
    yield f"{dataset['path']}: {dataset['episodes']} episodes, {dataset['frames']} frames {rate}"
    cameras = [f"{c['name']} {c['width']}x{c['height']}" for c in dataset["cameras"]]
    facts = {
        "Format": " ".join(filter(None, (dataset["format"], dataset["version"]))),
        "Robot": dataset["robot"] or "not stated",
        "Episodes": f"{min(lengths)} to {max(lengths)} frames",
        "Cameras": ", ".join(cameras) or "none",
        "Force": ", ".join(dataset["force"]) or "none",
        "Action space": dataset["action_space"] or "not stated",
        "Instructions": len(told) or "none",
    }
    yield ""
    yield from (f"{name:<14}{fact}" for name, fact in facts.items())
    yield from (f"    {text}" for text in told[:5] + ["..."] * len(told[5:6]))
    for part in filter(dataset.get, ("state", "action")):
        rows = [(part.capitalize(), "Lowest", "Highest", "")]
        for column in dataset[part]:
            low, high = ("" if column[e] is None else _number(column[e]) for e in ("min", "max"))
            rows.append((printable(column["name"]), low, high, "gripper" * column["gripper"]))
        width = max(len(row[0]) for row in rows)
        yield ""
        yield from (f"{a:<{width}}  {b:>9}  {c:>9}  {d}".rstrip() for a, b, c, d in rows)


def _inspect_bag(path: Path, draft_config: Path | None, as_json: bool) -> None:
    from vla_ros.diagnostics.topic_statistics import TopicStatistics
    from vla_ros.recordings.bags import open_bag

    if draft_config and (draft_config.exists() or draft_config.is_symlink()):
        raise ConfigError(f"{draft_config} exists already. Give --draft-config a new name.")
    output, bars = Output(as_json), progress(transient=True)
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
    output.lines(lines)
    output.figures(figures)


def _describe(bag: Figures) -> Iterator[str]:
    yield f"{bag['path']}: {bag['messages']} messages in {_duration(bag['duration_s'])}"
    if not bag["topics"]:
        return
    rows = [_HEADINGS, *map(_row, bag["topics"])]
    yield ""
    for line, topic in zip(aligned(rows, "<<>>>>"), [None, *bag["topics"]], strict=True):
        yield line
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
