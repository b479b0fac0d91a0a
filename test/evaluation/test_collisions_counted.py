"""`eval` says where a policy would have collided. The recorded arm has a = 0.1 s and b = -0.2 s."""

import pytest

from vla_ros.evaluation import summary
from vla_ros.evaluation.collisions import is_collision
from vla_ros.evaluation.metrics import figures
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.evaluation.report.clips import Clip

from support.cells import cell, wall
from support.recorded import Oracle, ramp, write
from support.streams import make_config


def test_collisions_are_counted_and_placed_in_time(tmp_path):
    config = cell(tmp_path, **wall(0.14))
    bag = write(tmp_path / "bag", ramp(1.7))
    result = evaluate_bag(bag, Oracle(), config, Conditions())
    run = figures([result], config)
    hits = [*filter(is_collision, run.bags[0].events)]
    assert hits[0].text == "collision: head with wall"
    assert hits[0].time_s == pytest.approx(1.4 - 0.32, abs=0.08)  # a chunk before the contact
    assert run.colliding_chunks == len(hits)
    assert run.stops == run.collision_stops > 0
    assert any("would collide" in text for _, text in summary.findings(run))
    assert [each.text for each in Clip(result, 0, 3, hits).jumps()].count("collision") == 1

    assert figures([result], cell(tmp_path, **wall(0.3))).colliding_chunks == 0
    assert figures([result], make_config()).colliding_chunks is None
