"""`vla-ros train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from vla_ros.cli import options
from vla_ros.cli.output import Output, progress


def train(
    paths: options.Demonstrations,
    out: Annotated[
        Path, Option(metavar="DIR", help="A new folder for the checkpoint, or an unfinished run's.")
    ],
    policy: Annotated[
        str, Option(metavar="KIND", help="compact, or openvla-oft with --init.")
    ] = "compact",
    init: Annotated[
        str | None,
        Option(metavar="CHECKPOINT", help="The model to fine-tune, such as openvla/openvla-7b."),
    ] = None,
    steps: Annotated[
        int, Option(min=0, metavar="N", help="Optimiser steps, of one batch each.")
    ] = 6000,
    seed: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="Seeds weights and batches.")
    ] = 0,
    config: options.ConfigForBags = None,
    device: options.Device = None,
    batch_size: Annotated[
        int, Option(min=1, metavar="N", help="Samples a step, in all processes together.")
    ] = 64,
    learning_rate: Annotated[
        float | None,
        Option(metavar="RATE", help="Its peak. Default: 0.002, or 0.0005 for openvla-oft."),
    ] = None,
    lora_rank: Annotated[
        int | None, Option(metavar="N", help="For openvla-oft. Default: 32.")
    ] = None,
    validation: Annotated[
        float | None,
        Option(min=0, metavar="N|SHARE", help="Episodes to hold out. Default: a tenth, up to 40."),
    ] = None,
    vision_encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="A frozen DINOv2 from the hub, such as facebook/dinov2-small."),
    ] = None,
    text_encoder: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="english, multilingual, or a sentence encoder from the hub. Default: english, if "
            "the instructions are.",
        ),
    ] = None,
    outcomes: options.OutcomeList = None,
    workers: Annotated[int, Option(min=0, metavar="N", help="Processes that load batches.")] = 0,
    save_every: Annotated[
        int, Option(min=1, metavar="N", help="Steps between saves to resume from.")
    ] = 250,
    camera: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A camera to use; repeatable. The first leads. Default: all."),
    ] = None,
    image_size: Annotated[
        str | None,
        Option(metavar="SIDE|WxH", help="In pixels. Default: 96, or 224 on a pretrained model."),
    ] = None,
    frame_rate_hz: Annotated[
        float | None, Option(metavar="HZ", help="The frame rate that the skips count in.")
    ] = None,
    history: Annotated[int | None, Option(metavar="N", help="Frames in an observation.")] = None,
    history_skip: Annotated[
        int | None, Option(metavar="K", help="An observation takes every K-th frame.")
    ] = None,
    decision_skip: Annotated[
        int | None, Option(metavar="K", help="The policy runs on every K-th frame.")
    ] = None,
    action_skip: Annotated[
        int | None, Option(metavar="K", help="An action step covers K frames.")
    ] = None,
    chunk_length: Annotated[
        int | None, Option(metavar="N", help="Action steps in a chunk.")
    ] = None,
    force: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="What the policy gets of force: windows (the default), last or none.",
        ),
    ] = None,
    sensor: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Another arm's force, or one of the config's sensors; repeatable. Give `force` "
            "alone for none of them. Default: all.",
        ),
    ] = None,
    sample_skip: Annotated[
        int | None, Option(metavar="K", help="An epoch has every K-th step. Default: 2.")
    ] = None,
    jitter: Annotated[
        float | None,
        Option(
            metavar="FRAMES", help="Move older frames of the history by up to this much, at random."
        ),
    ] = None,
    keep: Annotated[
        float | None, Option(metavar="SHARE", help="Keep this share of the steps, by importance.")
    ] = None,
    action_offset: Annotated[
        int | None, Option(metavar="N", help="Frame r's action is in row r + N.")
    ] = None,
    action_space: Annotated[
        str | None,
        Option(metavar="NAME", help="What a dataset's actions mean, such as joint_absolute."),
    ] = None,
    degrees: options.Degrees = False,
    gripper_range: options.GripperRange = None,
    color_order: options.ColorOrder = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="The task in words. Default: the recorded ones.")
    ] = None,
    cache_dir: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where decoded frames are kept. Default: ~/.cache/vla_ros/frameskip.",
        ),
    ] = None,
    cache_limit_gb: Annotated[
        float | None,
        Option(
            min=0,
            metavar="GB",
            help="Beyond this, cached recordings that no run uses are removed. Default: 20.",
        ),
    ] = None,
    namespace: options.BagNamespace = "/",
    as_json: options.Json = False,
) -> None:
    """Train a policy on demonstrations, or fine-tune one.

    After an interruption, the same command resumes. `vla-ros advise` recommends the skips, which
    otherwise come from the config.
    """
    dataset_options: dict[str, Any] = {
        "cameras": camera or None,
        "image_size": None if image_size is None else _size(image_size),
        "frame_rate_hz": frame_rate_hz,
        "history": history,
        "history_skip": history_skip,
        "decision_skip": decision_skip,
        "action_skip": action_skip,
        "chunk_length": chunk_length,
        "force": force,
        "sensors": sensor or None,
        "sample_skip": sample_skip,
        "jitter": jitter,
        "keep": keep,
        "action_offset": action_offset,
        "action_space": action_space,
        "degrees": degrees or None,
        "gripper_range": options.gripper_ends(gripper_range),
        "color_order": color_order,
        "instruction": instruction,
        "outcomes": outcomes,
        "cache_dir": cache_dir,
        "cache_limit_gb": cache_limit_gb,
    }
    robot = options.config_for_bags(config, namespace)
    device, out = device or (robot.device if robot else "auto"), out.resolve()

    from vla_ros.training.loader.cache import cache_folder
    from vla_ros.training.trainer import train as training
    from vla_ros.training.trainer.distributed import TrainingGroup

    group, bars, output = TrainingGroup(device), progress(), Output(as_json)
    bars.disable = group.rank > 0
    with bars:
        result = training.train(
            paths,
            out,
            robot,
            policy=policy,
            init=init,
            steps=steps,
            seed=seed,
            batch_size=batch_size,
            learning_rate=learning_rate,
            lora_rank=lora_rank,
            validation=validation,
            vision_encoder=vision_encoder,
            text_encoder=text_encoder,
            workers=workers,
            save_every=save_every,
            device=device,
            progress=bars,
            say=output.say,
            **dataset_options,
        )
    group.close()
    if group.rank > 0:
        return
    if result.loss is not None:
        output.say(
            f"Trained to a loss of {result.loss:.3f}, at {result.samples_per_s:.0f} samples a "
            f"second, on {result.episodes - result.validation_episodes} of {result.episodes} "
            "episodes."
        )
    if result.validation_loss is not None:
        still = result.hold_still_loss
        beside = "" if still is None else f", and that of holding still {still:.3f}"
        output.say(f"On the others its loss is {result.validation_loss:.3f}{beside}.")
    output.say(f"Wrote {out}.")
    cache = cache_folder(cache_dir)
    output.say(f"Decoded frames stay in {cache} for the next run. Delete it to free the space.")
    output.figures({**asdict(result), "checkpoint": str(out)})


def _size(text: str) -> int | tuple[int, int]:
    width, by, height = text.lower().partition("x")
    try:
        return (int(width), int(height)) if by else int(width)
    except ValueError:
        message = f"{text!r} is neither a side, such as 96, nor a size, such as 160x120."
        raise BadParameter(message, param_hint="--image-size") from None
