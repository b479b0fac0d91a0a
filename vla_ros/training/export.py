"""Bags to a LeRobot dataset, whose rows are the samples that training would see."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, starmap
from pathlib import Path

import numpy as np

from vla_ros.config import Config, Sampling, to_ns
from vla_ros.contract import Action, Camera, Contract, Gripper, Sensor
from vla_ros.errors import ConfigError, InputError, MessageError, RecordingError
from vla_ros.policies.lerobot.value_names import sensor_value_names
from vla_ros.recordings.datasets.lerobot_features import sensor_feature
from vla_ros.recordings.episodes import find_episodes
from vla_ros.recordings.frame_rate import lead_rate_hz
from vla_ros.recordings.joint_survey import with_joint_centers
from vla_ros.recordings.lerobot_writer import DatasetWriter, Row
from vla_ros.recordings.outcomes import USUAL_OUTCOMES, Outcomes
from vla_ros.recordings.recorder.pre_roll import force_window_ns
from vla_ros.recordings.scratch import ScratchFolder
from vla_ros.recordings.sensor_columns import sensor_columns
from vla_ros.schema import explaining
from vla_ros.training.loader.report import Report, log_warnings
from vla_ros.training.loader.samples import Sample, read_moments, samples_of, using_bag
from vla_ros.training.loader.settings import Settings
from vla_ros.training.sensors_in_state import parse_choice, warn_if_wide, with_choice

_STATE = "observation.state"
_ACTION = "action"
_REPEATED = "repeated"
_SPARE = "another frame is nearer to its row's time"


@dataclass
class ExportResult:
    """`repeated` counts rows that stand in for a lost frame; `skipped` is each bad bag's fault."""

    fps: int
    episodes: int = 0
    frames: int = 0
    repeated: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    report: Report = field(default_factory=Report)


def export(
    bags: Sequence[Path],
    config: Config,
    out: Path,
    track: Callable[[Sequence[Path]], Iterable[Path]] = iter,
    outcomes: Outcomes = USUAL_OUTCOMES,
    in_state: Sequence[str] = (),
) -> ExportResult:
    """Write the episodes with these outcomes to the new folder `out`, whole or not at all.

    Each sensor is a feature of its own, unless `in_state` names some, as NAME or NAME:FEATURES.
    Those then follow the joints in the state. The others are left out, because lerobot-train would
    list them as inputs that the policy never reads.
    """
    choice = parse_choice(in_state, config.all_sensors)
    result = ExportResult(lead_rate_hz(bags, config))
    wanted = [name for name in config.all_sensors if name in choice or not choice]
    contract = _contract(config, result.fps, sensor_columns(bags, config, wanted))
    contract = with_joint_centers(
        with_choice(contract, choice) if choice else contract, bags, config
    )
    features = {s.name: _STATE if choice else sensor_feature(s) for s in contract.all_sensors}
    names = _names(contract, config, features)
    if choice:
        warn_if_wide(names[_STATE])
    # Skips and history are for whoever trains on the dataset, and would contradict this contract.
    waiting = Sampling(max_wait_s=config.sampling.max_wait_s)
    config = config.model_copy(update={"sampling": waiting})
    out.parent.mkdir(parents=True, exist_ok=True)
    warnings: list[tuple[Path, str]] = []
    with ScratchFolder(out.parent) as scratch:
        draft = scratch.path / out.name
        writer = DatasetWriter(draft, result.fps, names)
        for bag in track(bags):
            before, report, own = result.episodes, Report(), list[str]()
            try:
                for outcome, even in _episodes(bag, contract, config, outcomes, report, own.append):
                    rows = starmap(partial(_row, features), even)
                    columns = writer.add_episode(rows, {"bag": bag.name, "outcome": outcome})
                    word = outcome.partition(":")[0]
                    result.outcomes[word] = result.outcomes.get(word, 0) + 1
                    result.episodes += 1
                    result.repeated += int(columns[_REPEATED].sum())
            except (InputError, MessageError, RecordingError) as error:
                kept = result.episodes - before
                result.skipped[str(bag)] = str(error) + f" Episodes kept: {kept}." * (kept > 0)
                if not kept:
                    report = Report(kept=report.kept, left_out=report.left_out)
            result.report.add(report)
            warnings += [(bag, warning) for warning in own]
        log_warnings(warnings)
        result.report.check_outcomes(outcomes)
        if not result.episodes:
            raise RecordingError(f"No bag can be exported.\n{describe_skipped(result.skipped)}")
        writer.finish()
        contract.save(draft / "meta")
        draft.rename(out)
    result.frames = writer.frames
    return result


def describe_skipped(skipped: Mapping[str, str]) -> str:
    return "\n".join(why if bag in why else f"{bag}: {why}" for bag, why in skipped.items())


def _episodes(
    path: Path,
    contract: Contract,
    config: Config,
    outcomes: Outcomes,
    report: Report,
    warn: Callable[[str], None],
) -> Iterator[tuple[str, Iterator[tuple[Sample, bool]]]]:
    """Yield the outcome and the evenly timed samples of each episode in a bag that counts."""
    with using_bag(path, config, warn) as (bag, robot):
        marks = find_episodes(bag, robot)
        starts_ns = [start_ns for start_ns, _ in marks.spans_ns]
        moments = read_moments(bag, contract, robot, outcomes=outcomes, report=report)
        samples = samples_of(moments, contract, robot)
        for begun, own in groupby(
            samples, lambda s: bisect_right(starts_ns, s.observation.stamp_ns)
        ):
            even = _on_even_times(own, contract, to_ns(config.motion.max_hold_s), report)
            yield marks.outcomes[begun - 1], even


def _on_even_times(
    samples: Iterable[Sample], contract: Contract, max_gap_ns: int, report: Report
) -> Iterator[tuple[Sample, bool]]:
    """Yield a sample for each period from the first on, and whether it repeats the one before.

    That is the nearest sample, the earlier on a tie, or with none in tolerance the last one given.
    """
    period_ns, remaining = contract.frame_period_ns, iter(samples)
    nearest = next(remaining)
    following, given, spare = next(remaining, None), None, 1
    aim_ns = nearest.observation.stamp_ns

    def ahead_ns(sample: Sample) -> int:
        return sample.observation.stamp_ns - aim_ns

    while True:
        while following is not None and abs(ahead_ns(following)) < abs(ahead_ns(nearest)):
            nearest, following = following, next(remaining, None)
            spare += 1
        if following is None and ahead_ns(nearest) < -period_ns // 2:
            report.dropped[_SPARE] += spare
            return
        gap_ns = ahead_ns(following or nearest) - ahead_ns(nearest)
        if gap_ns > max_gap_ns + period_ns:
            raise RecordingError(f"An episode has no usable frame for {gap_ns / 1e9:.1f} s.")
        chosen = nearest
        if given is not None and abs(ahead_ns(nearest)) > contract.frame_tolerance_ns:
            chosen = given
        spare -= chosen is not given
        yield chosen, chosen is given
        given, aim_ns = chosen, aim_ns + period_ns


def _row(features: Mapping[str, str], sample: Sample, repeated: bool) -> Row:
    """`features` has the feature to which each sensor's values are appended, in that order."""
    seen = sample.observation
    vectors = {_STATE: seen.state[0], _ACTION: sample.actions[0]}
    for name, key in features.items():
        vectors[key] = np.append(vectors.get(key, ()), seen.all_sensors[name][0])
    values = {key: vector.astype(np.float32) for key, vector in vectors.items()}
    for key, vector in values.items():
        if not np.isfinite(vector).all():
            raise RecordingError(f"{key} has values that are not finite.")
    images = {f"observation.images.{name}": frames[0] for name, frames in seen.images.items()}
    return Row(seen.instruction, images, {**values, _REPEATED: np.array(repeated)})


def _names(contract: Contract, config: Config, features: Mapping[str, str]) -> dict[str, list[str]]:
    names = {_STATE: list(config.joints), _ACTION: list(config.joints)}
    for sensor in contract.all_sensors:
        names.setdefault(features[sensor.name], []).extend(sensor_value_names(sensor))
    return names


def _contract(config: Config, fps: int, columns: Mapping[str, Sequence[str]]) -> Contract:
    for name in config.cameras:
        if "/" in name or not name.isprintable():
            raise ConfigError(f"The camera name {name!r} cannot name a folder. Rename it.")
    period_ns = to_ns(1 / fps)
    window = {"window_ns": force_window_ns(config.sampling, period_ns)}
    arms = [(setup.arm.joints, _range(setup.gripper)) for setup in config.robot]
    with explaining("The sampling settings make no contract"):
        sensors = (
            Settings().contract_sensor(name, own, name in config.force_sensors, config.sampling)
            for name, own in columns.items()
        )
        return Contract(
            cameras=tuple(Camera(name=name) for name in config.cameras),
            state_joints=config.joints,
            frame_period_ns=period_ns,
            action=Action(space="joint_absolute", chunk_length=1).with_arms(arms),
        ).with_sensors(Sensor.model_validate(dict(sensor) | window) for sensor in sensors)


def _range(gripper: Gripper | None) -> Gripper | None:
    """Actions are in the driver's units, like the state."""
    return Gripper(open=gripper.open, closed=gripper.closed) if gripper else None
