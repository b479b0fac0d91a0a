import pytest

from vla_ros.inference.scheduler import Scheduler
from vla_ros.messages.status import MotionStatus

from support.streams import MS, T0, make_config, make_timeline, snapshots, world

NOW = T0 + 2000 * MS


def prepare(**overrides):
    config = make_config(**overrides)
    timeline = make_timeline(config=config)
    scheduler = Scheduler(timeline, config)
    return scheduler, timeline, snapshots(world(), timeline)


def test_while_the_model_is_busy_the_newest_snapshot_wins():
    scheduler, _, closed = prepare()
    scheduler.offer(closed[0])
    assert scheduler.take(NOW) is closed[0]
    for snapshot in closed[1:4]:
        scheduler.offer(snapshot)
        assert scheduler.take(NOW) is None
    assert scheduler.finish()
    assert scheduler.take(NOW) is closed[3]
    assert scheduler.skipped == 2


def test_a_chunk_for_an_instruction_that_has_changed_is_not_published():
    scheduler, timeline, closed = prepare()
    scheduler.offer(closed[0])
    scheduler.take(NOW)
    timeline.instruction = "something else"
    assert not scheduler.finish()


@pytest.mark.parametrize("instruction", ["", "  "])
def test_nothing_is_inferred_without_an_instruction(instruction):
    scheduler, _, closed = prepare(instruction=instruction)
    scheduler.offer(closed[0])
    assert scheduler.take(NOW) is None
    assert "no instruction" in scheduler.heartbeat(NOW).problem


def test_the_heartbeat_tells_of_a_slow_or_failing_model():
    scheduler, _, closed = prepare()
    scheduler.offer(closed[0])
    scheduler.take(NOW - 500 * MS)
    assert scheduler.heartbeat(NOW).problem == ""
    scheduler.finish("out of memory")
    assert scheduler.heartbeat(NOW).problem == "out of memory"
    scheduler.offer(closed[1])
    scheduler.take(NOW - 1500 * MS)
    scheduler.finish()
    assert scheduler.heartbeat(NOW).problem == ""
    scheduler.offer(closed[2])
    scheduler.take(NOW - 1500 * MS)
    assert "the model has taken over 1 s" in scheduler.heartbeat(NOW).problem


def test_in_synchronous_mode_the_model_looks_only_after_the_arm_has_finished():
    scheduler, timeline, closed = prepare(motion={"mode": "synchronous"})
    scheduler.on_status(
        MotionStatus(state="running", busy=True, tares={"force": (1, 2, 3, 4, 5, 6)})
    )
    assert timeline.tares == {"force": (1, 2, 3, 4, 5, 6)}
    scheduler.offer(closed[0])
    assert scheduler.take(NOW) is None
    scheduler.on_status(MotionStatus(state="running", fresh_after_ns=closed[2].stamp_ns))
    scheduler.offer(closed[1])
    assert scheduler.take(NOW) is None
    scheduler.offer(closed[2])
    assert scheduler.take(NOW) is closed[2]
