"""Other people's bags read as their manifest says."""

import hashlib
import json
import shutil
from collections import Counter

import numpy as np
import pytest

from vla_ros.errors import MessageError
from vla_ros.messages import cdr
from vla_ros.messages.images import decode_image
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, WRENCH
from vla_ros.recordings.bag_folders import find_bags
from vla_ros.recordings.bags import open_bag, read_bag

from support.bag_forms import (
    snapshot,
)


def third_party_bags(recordings, tmp_path):
    """Yield a copy of each example, with its topics' right answers under our form of the names."""
    for item in json.loads((recordings / "manifest.json").read_text())["items"]:
        if item["kind"] in ("ros2_forms", "ros1_forms", "arms", "cameras"):
            source, copy = recordings / item["path"], tmp_path / item["path"]
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
            truth = item["ground_truth"]
            yield copy, truth, {"/" + t["topic"].lstrip("/"): t for t in truth["topics"]}


def test_third_party_bags_give_the_manifests_counts_and_are_left_alone(recordings, tmp_path):
    examples = list(third_party_bags(recordings, tmp_path))
    before = snapshot(tmp_path)
    for path, truth, topics in examples:
        with open_bag(path) as bag:
            messages = list(bag.messages())
        counts = {name: topic["count"] for name, topic in topics.items()}
        assert {topic.name: topic.count for topic in bag.topics} == counts, path
        assert Counter(message.topic for message in messages) == +Counter(counts), path
        for topic in bag.topics:
            package, *kind, name = topics[topic.name]["type"].split("/")
            assert topic.type == "/".join([package, *(kind or ["msg"]), name])
        times = [message.time_ns for message in messages]
        assert times == sorted(times)
        assert bag.start_ns == (truth["start_ns"] or 0)
        assert (bag.end_ns - bag.start_ns) / 1e9 == pytest.approx(truth["duration_s"], abs=1e-8)
        assert any("cut short" in text for text in bag.warnings) == (path.stem == "truncated")
    assert set(find_bags([tmp_path])) == {path for path, _, _ in examples}
    assert len(examples) >= 26
    assert snapshot(tmp_path) == before


def test_third_party_images_joints_and_forces_decode_as_the_manifest_says(recordings, tmp_path):
    checked = Counter()
    for path, _, topics in third_party_bags(recordings, tmp_path):
        for name, truth in topics.items():
            kind = truth["type"].replace("/msg", "").replace("/", "/msg/")
            if kind not in (JOINT_STATE, WRENCH, IMAGE, COMPRESSED_IMAGE):
                continue
            payloads = [message.data for message in read_bag(path, [name])]
            checked[kind] += 1
            if kind == JOINT_STATE:
                _, names, positions = zip(*map(cdr.JointStateReader(), payloads), strict=True)
                sets = {tuple(s["names"]): s["count"] for s in truth["joint_name_sets"]}
                assert Counter(names) == sets
                assert list(positions[0]) == truth["first_position"]
                assert list(positions[-1]) == truth["last_position"]
            elif kind == WRENCH:
                peak = max(np.linalg.norm(cdr.read_wrench(data)[1][:3]) for data in payloads)
                assert peak == pytest.approx(truth["max_force_norm"])
            else:
                checked["pixels"] += check_first_image(kind, payloads[0], truth)
    assert checked["pixels"] >= 7
    assert checked[JOINT_STATE] >= 6
    assert checked[WRENCH] >= 1


def check_first_image(kind, data, truth):
    """Return whether the image is one that decodes to pixels."""
    if kind == IMAGE:
        _, image = cdr.read_image(data)
        assert hashlib.sha256(image.data).hexdigest() == truth["first_image_data_sha256"]
        means = truth.get("first_image_channel_means_rgb", truth.get("first_image_channel_means"))
        depth = image.encoding == "16UC1"
    else:
        _, image = cdr.read_compressed_image(data)
        means, depth = truth.get("first_image", {}).get("channel_means"), "16UC1" in image.format
    if depth or not means:
        with pytest.raises(MessageError):
            decode_image(image)
        return False
    assert np.allclose(decode_image(image).mean(axis=(0, 1)), means, atol=0.01)
    return True
