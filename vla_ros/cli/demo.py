"""`vla-ros demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, describe_tally
from vla_ros.errors import VlaRosError
from vla_ros.launching.description import STIFF, Overrides, describe, given
from vla_ros.launching.isolation import announcement, isolate_this_process
from vla_ros.launching.processes import any_finished, running
from vla_ros.parameter_file import DEFAULT_CONFIG

# A video's frames are held in memory, so only the first episodes are filmed.
_FILMED_EPISODES = 3
_VIDEO = Path("out/demo.mp4")


def demo(
    task: options.Task = None,
    episodes: options.Episodes = 3,
    seed: options.Seed = 0,
    instruction: options.Instruction = None,
    color: options.Color = None,
    target: options.Target = None,
    light: options.Light = None,
    controller: options.Controller = None,
    stiff: options.Stiff = False,
    video: Annotated[
        Path, Option(metavar="FILE", help="The video of the first three episodes.")
    ] = _VIDEO,
    no_video: Annotated[bool, Option("--no-video", help="Write no video.")] = False,
    config: options.ConfigName = DEFAULT_CONFIG,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
    server_python: options.ServerPython = None,
    domain_id: options.DomainId = None,
    as_json: options.Json = False,
) -> None:
    """Run a policy on the simulated arm, over real ROS 2 topics."""
    import numpy as np

    from vla_ros.config import load_config
    from vla_ros.evaluation.simulated.video import write_video
    from vla_ros.nodes.common.runtime import ros_context, spin
    from vla_ros.nodes.sim.video_recorder import VideoRecorder
    from vla_ros.sim.judging import EpisodeReport, tally

    overrides: Overrides = {
        "sim": True,
        **options.policy_overrides(policy, checkpoint, preset, option, device, server_python),
        "instruction": instruction,
        "simulation.task": task,
        "simulation.episodes": episodes,
        "simulation.seed": seed,
        "simulation.color": color,
        "simulation.target": target,
        "simulation.light": light,
        "simulation.controller": controller,
        **(STIFF if stiff else {}),
    }
    settings = load_config(config, given(overrides))
    if not no_video:
        video.parent.mkdir(parents=True, exist_ok=True)
    output = Output(as_json)
    description = describe(config, overrides, domain_id, log_level="warn")
    assert description.isolated_domain is not None
    isolate_this_process(description.isolated_domain)
    output.say(f"{announcement(description.isolated_domain)} Loading the model...")

    def on_episode(report: EpisodeReport) -> None:
        output.say(f"{report.number + 1:>4}/{episodes} {report.outcome}")

    with running(description) as processes, ros_context():
        seen = VideoRecorder(0 if no_video else _FILMED_EPISODES, on_episode, settings.use_sim_time)
        spin(
            seen,
            settings.executor,
            lambda: len(seen.outcomes) == episodes or any_finished(processes),
        )
    if len(seen.outcomes) < episodes:
        raise VlaRosError(f"A node was stopped after {len(seen.outcomes)} of {episodes} episodes.")

    figures: dict[str, Any] = tally(seen.outcomes)
    text = describe_tally(figures)
    text += f" Peak velocity {figures['peak_velocity']:.2f} rad/s."
    if stamped := [peak for each in seen.outcomes if (peak := each.stamped_peak_acceleration)]:
        figures["stamped_peak_acceleration"] = max(stamped)
        text += f"\nWith the jitter of the controller's clock left in: {max(stamped):.1f} rad/s²."
    if seen.latencies_ms:
        median, high = np.percentile(seen.latencies_ms, [50, 95]).tolist()
        figures |= {"latency_median_ms": median, "latency_p95_ms": high}
        text += f"\nCamera frame to action chunk: median {median:.0f} ms, 95% within {high:.0f} ms."
    output.say(text)
    if not no_video:
        output.say(f"Writing {video}...")
        write_video(video, seen.clips, settings)
        figures["video"] = str(video)
    output.figures(figures)
