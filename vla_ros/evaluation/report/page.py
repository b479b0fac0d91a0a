"""Fills the report's template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from vla_ros.config import Config
from vla_ros.errors import VlaRosError
from vla_ros.evaluation import summary
from vla_ros.evaluation.batch import Evaluation
from vla_ros.evaluation.collisions import is_collision
from vla_ros.evaluation.comparison import UNDECIDED, Comparison
from vla_ros.evaluation.metrics import Figures
from vla_ros.evaluation.offline import Conditions
from vla_ros.evaluation.report import plots, video
from vla_ros.evaluation.report.clips import MAX_CLIPS, Clip, choose_clips
from vla_ros.pages import fill_page, plot_style

# Only the worst of each are shown, so that the page's size stays bounded. summary.json has all.
_SHOWN = {"moments": 6, "bags": 200, "bags_with_events": 20, "events": 100, "failures": 20}


@dataclass(frozen=True, eq=False)
class _Player:
    """A clip on the page. Where `webm` is empty, `why_no_video` says why."""

    clip: Clip
    curves: plots.Curves
    webm: bytes
    why_no_video: str


def write_report(
    path: Path,
    evaluations: Sequence[Evaluation],
    runs: Sequence[Figures],
    config: Config | None,
    conditions: Conditions,
    failed_checks: Sequence[str],
    comparison: Comparison | None = None,
) -> None:
    """Write the HTML report to `path`.

    Args:
        path: The file to write.
        evaluations: One checkpoint's results, and perhaps a second's to compare them with.
        runs: The figures of each of those.
        config: The robot, if it is known.
        conditions: How the bags were played.
        failed_checks: A sentence for each `--max` bound that was not met.
        comparison: Which of two checkpoints is better.
    """
    subject, labels = evaluations[0], [evaluation.label for evaluation in evaluations]
    short = ["A", "B"] if len(labels) > 1 else ["policy"]
    by_path = [{result.path: result for result in each.results} for each in evaluations]
    worst_first = sorted(runs[0].bags, key=lambda bag: -(bag.mae or 0))
    moments = [(result, moment) for result in subject.results for moment in result.moments]
    moments = sorted(moments, key=lambda pair: -pair[1].error)[: _SHOWN["moments"]]
    times = [(result, float(result.time_s[moment.decision])) for result, moment in moments]
    hits = {bag.path: [*filter(is_collision, bag.events)] for bag in worst_first}
    first_hits = [(by_path[0][path], each[0].time_s) for path, each in hits.items() if each]
    wanted = [*times, *first_hits][:MAX_CLIPS]
    clips = choose_clips(wanted, [by_path[0][bag.path] for bag in worst_first])
    clips = [replace(clip, collisions=hits[clip.result.path]) for clip in clips]
    showing = [next(n for n, clip in enumerate(clips) if clip.shows(*when)) for when in times]
    with plot_style():
        horizon = plots.horizon(runs, short)
        chunks = [plots.chunk(result, moment.decision) for result, moment in moments]
        players = [
            _Player(
                clip,
                plots.curves(clip, [each[clip.result.path] for each in by_path], short, config),
                *_video(subject, clip),
            )
            for clip in clips
        ]

    values = {
        "labels": labels,
        "short": short,
        "runs": runs,
        "rows": summary.rows(runs),
        "findings": [summary.findings(run) for run in runs],
        "failed_checks": failed_checks,
        "failures": subject.failures,
        "conditions": conditions,
        "bags": worst_first,
        "rival": {bag.path: bag for bag in runs[-1].bags},
        "horizon": horizon,
        "players": players,
        "moments": [(*pair, *more) for pair, *more in zip(moments, chunks, showing, strict=True)],
        "comparison": comparison,
        "decided": comparison is not None and comparison.verdict != UNDECIDED,
        "notes": [*subject.notes, *summary.not_judged(subject.results, config is not None)],
        "shown": _SHOWN,
    }
    script = files(__package__).joinpath("player.js").read_text(encoding="utf-8")
    fill_page(path, __package__, values, script, number=summary.number)


def _video(evaluation: Evaluation, clip: Clip) -> tuple[bytes, str]:
    """Return a clip's WebM file, or else why it has none. The rest of the report is still good."""
    result = clip.result
    if result.path not in evaluation.recordings:
        return b"", "the recording is not at hand"
    start_ns, end_ns = (result.start_ns + round(1e9 * s) for s in (clip.start_s, clip.end_s))
    try:
        return video.encode(evaluation.recordings[result.path].footage(), start_ns, end_ns), ""
    except (VlaRosError, OSError) as error:
        return b"", str(error)
