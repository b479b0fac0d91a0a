"""Success of the shipped `place` and `press`, in lock step and through the ROS nodes.

python benchmarks/tasks.py [--episodes 200] [--live-episodes 50] [--folder out/trials]
"""

import json
from functools import partial

import trials

TASKS, LAYOUTS_SEED = ("place", "press"), 1000


def in_lock_step(folder, episodes, task):
    return trials.roll_out(task, task, LAYOUTS_SEED, episodes, folder / f"{task}_as_shipped.jsonl")


def main():
    parser = trials.parser(__doc__, episodes=200)
    parser.add_argument("--live-episodes", type=int, default=50, help="these run in real time")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    run = partial(in_lock_step, arguments.folder, arguments.episodes)
    for task, records in zip(TASKS, trials.in_parallel(arguments.jobs, run, TASKS), strict=True):
        print(task, "rollout", trials.success_rate(records), "failures:", trials.failures(records))
    for task in TASKS if arguments.live_episodes else ():
        flags = ("--task", task, "--seed", LAYOUTS_SEED, "--episodes", arguments.live_episodes)
        figures = json.loads(trials.vla_ros("demo", "--no-video", *flags))
        print(
            task,
            "demo",
            trials.share(figures["successes"], figures["episodes"]),
            figures,
            flush=True,
        )


if __name__ == "__main__":
    main()
