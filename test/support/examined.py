"""A sound two-joint robot for `doctor` to examine, and ways to spoil it."""

from dataclasses import replace

import numpy as np

from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor import report
from vla_ros.doctor.examination import Examination
from vla_ros.messages import standard
from vla_ros.recordings.bags import open_bag

from support.recorded import Oracle, ramp, write
from support.streams import MS, PERIOD, T0, make_config

PICTURE = np.arange(2 * 8 * 3, dtype=np.uint8).reshape(2, 8, 3) * 5


def every(period_ns, make, seconds=4.0):
    return [make(now) for now in range(T0, T0 + int(seconds * 1e9), period_ns)]


def camera(topic, period_ns=PERIOD):
    return every(period_ns, lambda now: standard.rgb_image(topic, now, "", PICTURE))


def joints(values, topic="/joints", period_ns=10 * MS):
    names, positions = list(values), list(values.values())
    return every(period_ns, lambda now: standard.joint_state(topic, now, names, positions))


def wrenches(values, topic="/force"):
    return every(5 * MS, lambda now: standard.wrench(topic, now, "", values(now)))


def restamped(messages, stamp_ns):
    """Return the messages, arriving as before, with `stamp_ns(arrival)` in their headers."""

    def one(message):
        stamp = np.array(divmod(stamp_ns(message.time_ns), 10**9), "<i4").tobytes()
        return replace(message, data=message.data[:4] + stamp + message.data[12:])

    return list(map(one, messages))


def sound():
    topics = ramp(command=None, force=lambda seconds: np.sin(99 * seconds))
    return topics | {"lead": camera("/lead"), "side": camera("/side")}


def examine(folder, topics, policy=None, config=None):
    """`policy` may be the finding that stands for a checkpoint that did not load."""
    folder.mkdir(exist_ok=True)
    policy = policy or Oracle()
    contract = None if isinstance(policy, Finding) else policy.contract
    exam = Examination(config or make_config(), contract)
    with open_bag(write(folder / "bag", topics)) as bag:
        return report.diagnose(exam, policy, report.read_bag(bag, exam))


def problems(result):
    return [f"{finding.check}: {finding}" for finding in result.findings if not finding.note]
