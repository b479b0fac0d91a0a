"""Rules on plain figures of time, for `vla-ros doctor` and /diagnostics alike."""

from collections.abc import Iterable

from vla_ros.config import CameraStream, Config, Stream
from vla_ros.contract import Contract
from vla_ros.diagnostics.findings import Finding, duration
from vla_ros.launching.fastdds import BUFFER_BYTES, IMAGE_BUFFER_BYTES, largest_buffer
from vla_ros.parameter_file import DEFAULT_CONFIG, find_config
from vla_ros.timeline.series import StreamReport

PROFILE = "fastdds_large_images.xml"
# Up to this share of a stream may be lost before observations are refused often.
_MAX_LOSS = 0.1
# Synchronised clocks agree far better than this, so no stamp is further in the future.
_MAX_LEAD_S = 0.02
# No transport takes this long.
_OTHER_CLOCK_S = 5.0
_SYNCHRONISE = (
    "Synchronise the computers' clocks (chrony or PTP), or set 'stamp: arrival' for the stream."
)


def loss(stream: Stream, share: float) -> Finding | None:
    if share <= _MAX_LOSS:
        return None
    if not isinstance(stream, CameraStream):
        cure = "Look for an overloaded computer or network, and use a cable in place of Wi-Fi."
        return Finding("loss", f"{stream.topic} loses {share:.0%} of its messages.", cure)
    return Finding("loss", f"{stream.topic} loses {share:.0%} of its images.", image_loss_cure())


def image_loss_cure() -> str:
    """Say what helps, which depends on the socket buffer that this machine allows."""
    cure, allowed = "Have the camera's driver publish reliably. ", largest_buffer()
    if allowed < BUFFER_BYTES:
        cure += (
            f"Or give the images room: Linux allows a socket only {allowed >> 10} KiB here, so run "
            f"`sudo sysctl -w net.core.rmem_max={BUFFER_BYTES}` and start again. "
        )
    if allowed < IMAGE_BUFFER_BYTES:
        profile = find_config(DEFAULT_CONFIG).with_name(PROFILE)
        cure += (
            f"Without root, start the driver with FASTDDS_DEFAULT_PROFILES_FILE={profile} (up to "
            "Jazzy, FASTRTPS_DEFAULT_PROFILES_FILE). "
        )
    return f"{cure}Across a network, use its /compressed topic."


def frame_rate(stream: Stream, rate_hz: float, contract: Contract) -> Finding | None:
    trained_hz = 1e9 / contract.frame_period_ns
    # A contract with a wide tolerance accepts a slower camera on purpose.
    if rate_hz >= 0.9 * trained_hz * min(1, 0.75 / contract.frame_tolerance):
        return None
    return Finding(
        "rate",
        f"{stream.topic} runs at {rate_hz:.3g} Hz, and the checkpoint expects {trained_hz:.3g} Hz.",
        "Raise the driver's frame rate. In dim light, automatic exposure can lower it.",
    )


def stamp_delay(stream: Stream, least_s: float, usual_s: float) -> Finding | None:
    """A delay is a message's arrival time less its stamp."""
    topic = stream.topic
    if stream.stamp == "arrival":
        return None
    if usual_s < -_MAX_LEAD_S:
        text = f"{topic} is stamped {duration(-usual_s)} in the future, so by another clock."
        return Finding("clock", text, _SYNCHRONISE)
    if usual_s > _OTHER_CLOCK_S:
        text = f"{topic} is stamped {duration(usual_s)} in the past, so by another clock."
        return Finding("clock", text, f"It may be simulated or device time. {_SYNCHRONISE}")
    # Exposure and transfer take a camera a while. Joints and force have no such excuse.
    allowed_s = stream.stale_s / (2 if isinstance(stream, CameraStream) else 5)
    if least_s <= allowed_s and usual_s <= stream.stale_s:
        return None
    return Finding(
        "clock",
        f"{topic} arrives {duration(usual_s)} after its stamps, and is stale at "
        f"{duration(stream.stale_s)}.",
        f"{_SYNCHRONISE} If it really is that late, raise its stale_s.",
    )


def horizon_s(contract: Contract) -> float:
    return contract.action.chunk_length * contract.step_period_ns / 1e9


def model_pace(
    latency_s: float, model_s: float, contract: Contract, config: Config
) -> Finding | None:
    """`latency_s` runs from a frame's time to its chunk, and `model_s` is the model's share."""
    took, lasts = f"A chunk comes {duration(latency_s)} after its frame", horizon_s(contract)
    faster, max_age_s = "Use a faster device or model", config.motion.max_observation_age_s
    asynchronous = config.mode_for(contract) == "asynchronous"
    # A chunk is one latency old when it comes, and has to last until the next one does.
    outrun, too_old = asynchronous and latency_s + model_s > lasts, latency_s > max_age_s
    settings = ["motion.mode to synchronous"] * outrun
    settings += [f"motion.max_observation_age_s to {1.5 * latency_s:.1f}"] * too_old
    cure = f"{faster}, or set {' and '.join(settings)}."
    if outrun:
        text = f"{took} and covers {duration(lasts)}, so it runs out before the next one comes."
        return Finding("model", text, cure)
    if too_old:
        return Finding("model", f"{took}, and one over {duration(max_age_s)} old is dropped.", cure)
    return None


def camera_warnings(
    reports: Iterable[StreamReport], contract: Contract, config: Config
) -> dict[str, str]:
    """Return what is amiss with each camera of a running timeline, by its topic."""
    streams, warnings = {stream.topic: stream for stream in config.cameras.values()}, {}
    for report in reports:
        stream, delay_s = streams.get(report.name), report.stamp_delay_s
        if stream is None or delay_s is None or not report.rate_hz:
            continue
        if finding := (
            stamp_delay(stream, delay_s, delay_s)
            or loss(stream, report.lost_share)
            or frame_rate(stream, report.rate_hz, contract)
        ):
            warnings[report.name] = str(finding)
    return warnings
