"""Applies every rule to an examination, of a bag or of a live robot."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rosbags.serde import SerdeError

from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor import model, streams, values
from vla_ros.doctor.examination import Examination
from vla_ros.doctor.graph import Graph, connections
from vla_ros.doctor.pictures import Pixels
from vla_ros.doctor.watch import Source
from vla_ros.messages.standard import STRING
from vla_ros.policies import Policy
from vla_ros.recordings.bags import Bag

_DESCRIPTION = "/robot_description"


@dataclass
class Surroundings:
    """What there was besides the inputs' messages. A bag has no `graph`."""

    offered: dict[str, set[str]] = field(default_factory=dict)
    urdfs: list[str] = field(default_factory=list)
    graph: Graph | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    streams: list[dict[str, Any]]
    model: dict[str, float]
    images: dict[str, Pixels]


def read_bag(bag: Bag, exam: Examination) -> Surroundings:
    around = Surroundings()
    exam.definitions.update(bag.definitions)
    for topic in (topic for topic in bag.topics if topic.count):
        around.offered.setdefault(topic.name, set()).add(topic.type)
    for message in bag.messages({_DESCRIPTION, *(entry.topic for entry in exam.inputs)}):
        if message.type == STRING and message.topic == _DESCRIPTION:
            with suppress(SerdeError, UnicodeError):
                around.urdfs = [*around.urdfs[-9:], message.deserialise().data]
        exam.add(message)
    exam.finish()
    around.findings += [Finding("message", warning, note=True) for warning in bag.warnings]
    return around


def diagnose(exam: Examination, policy: Policy | Finding, around: Surroundings) -> Report:
    """`policy` is what `model.load` gave."""
    live, urdfs = around.graph is not None, around.urdfs
    found = [
        *streams.topics(exam, around.offered, live),
        *values.joint_names(exam),
        *streams.sources(exam),
        *values.forces(exam),
        *filter(None, (sensor.finding() for sensor in exam.sensors.values())),
    ]
    if all(finding.note for finding in found):
        found += streams.synchronisation(exam)
    found += values.arms(exam, urdfs, live)
    if around.graph is not None:
        found += connections(exam.config, around.graph)
    if live and not around.offered:
        found = []  # one cause, which the surroundings' findings give
    trial = model.try_on(exam, None if isinstance(policy, Finding) else policy, urdfs)
    found += [policy] if isinstance(policy, Finding) else []
    findings = list(dict.fromkeys([*around.findings, *found, *trial.findings]))
    order = [entry.key for entry in exam.inputs]
    sources = sorted(exam.sources.values(), key=lambda source: order.index(source.input.key))
    return Report(findings, [_figures(exam, s) for s in sources], trial.figures, trial.images)


def _figures(exam: Examination, source: Source) -> dict[str, Any]:
    delays_s, intervals_s = source.timing.delays.seconds(), source.timing.intervals.seconds()
    return {
        "key": source.input.key,
        "topic": source.input.topic,
        "joints": list(source.joints),
        "count": source.timing.count,
        "rate_hz": source.rate_hz,
        "lost_share": streams.lost_share(exam, source),
        "max_gap_s": intervals_s["max"] if intervals_s else None,
        "stamp_delay_s": delays_s["median"] if delays_s else None,
    }
