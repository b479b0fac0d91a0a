"""Applies every rule to an examination, of a bag or of a live robot."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rosbags.serde import SerdeError

from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor import model, streams, values
from vla_ros.doctor.examination import Examination
from vla_ros.doctor.graph import Graph, connections
from vla_ros.doctor.inputs import Source
from vla_ros.doctor.pictures import Pixels
from vla_ros.messages.standard import STRING
from vla_ros.names import ROBOT_DESCRIPTION
from vla_ros.policies import Policy
from vla_ros.recordings.bags import Bag

# Several drivers may each publish a URDF, but not more than this.
_MAX_URDFS = 10


@dataclass
class Environment:
    """What there was besides the inputs' messages.

    Attributes:
        offered: The types of each topic that has a publisher, or messages in the bag.
        urdfs: Those that were published.
        graph: Who publishes and who listens. A bag has none.
        findings: What was found while the evidence was gathered.
    """

    offered: dict[str, set[str]] = field(default_factory=dict)
    urdfs: list[str] = field(default_factory=list)
    graph: Graph | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    """`streams` and `model` are figures for --json, and `images` are by camera."""

    findings: list[Finding]
    streams: list[dict[str, Any]]
    model: dict[str, float]
    images: dict[str, Pixels]


def read_bag(bag: Bag, exam: Examination) -> Environment:
    """Feed the examination from a bag, and return what else the bag holds."""
    environment, description = Environment(), exam.config.full_name(ROBOT_DESCRIPTION)
    exam.definitions.update(bag.definitions)
    for topic in (topic for topic in bag.topics if topic.count):
        environment.offered.setdefault(topic.name, set()).add(topic.type)
    for message in bag.messages({description, *(entry.topic for entry in exam.inputs)}):
        if message.type == STRING and message.topic == description:
            with suppress(SerdeError, UnicodeError):
                environment.urdfs = [
                    *environment.urdfs[1 - _MAX_URDFS :],
                    message.deserialise().data,
                ]
        exam.add(message)
    exam.finish()
    environment.findings += [Finding("message", warning, note=True) for warning in bag.warnings]
    return environment


def diagnose(exam: Examination, policy: Policy | Finding, environment: Environment) -> Report:
    """Return every problem and note, with the streams' figures and the model's.

    Args:
        exam: A finished examination.
        policy: What `model.load` gave: the policy, or why there is none.
        environment: From the same bag or robot.
    """
    live, urdfs = environment.graph is not None, environment.urdfs
    found = [
        *streams.topics(exam, environment.offered, live),
        *values.joint_names(exam),
        *streams.sources(exam),
        *values.forces(exam),
        *filter(None, (sensor.finding() for sensor in exam.sensors.values())),
    ]
    if all(finding.note for finding in found):
        found += streams.synchronisation(exam)
    found += values.arms(exam, urdfs, live)
    found += values.limits_against_urdfs(exam, urdfs)
    if environment.graph is not None:
        found += connections(exam.config, environment.graph)
    if live and not environment.offered:
        found = []  # one cause, which the environment's findings give
    elif live and (elsewhere := streams.other_namespace(exam, environment.offered)):
        found = [elsewhere]
    if cure := exam.config.what_to_add:
        text = "With this config the nodes make a dry run, and the arm is not commanded."
        found.append(Finding("controller", text, cure, note=True))
    trial = model.try_on(exam, None if isinstance(policy, Finding) else policy, urdfs)
    found += [policy] if isinstance(policy, Finding) else []
    findings = list(dict.fromkeys([*environment.findings, *found, *trial.findings]))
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
