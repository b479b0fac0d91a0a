"""A robot with two force sensors and joint efforts, whose demonstrations follow all three."""

from itertools import groupby

import numpy as np

from vla_ros.messages import cdr, standard
from vla_ros.messages.definitions import typestore
from vla_ros.messages.standard import Message

from support.recorded import write
from support.streams import MS, PERIOD, T0
from support.two_arms import LIMITS

SAMPLE_PERIOD = 10 * MS
LIMITS_OF_FORCE = {"max_force_n": 50, "max_torque_nm": 5}
ROBOT = {
    "cameras": {"lead": {"topic": "/lead"}},
    "joint_states": {"both": {"topic": "/joints"}},
    "arm": {"joints": ["a", "b"], "command_topic": "/left", **LIMITS},
    "force": {"topic": "/left_force", **LIMITS_OF_FORCE},
    "second_arm": {"joints": ["x"], "command_topic": "/right", **LIMITS},
    "second_force": {"topic": "/right_force", **LIMITS_OF_FORCE},
    "sensors": {"efforts": {"topic": "/joints", "field": "effort"}},
    "sampling": {"frame_rate_hz": 25, "decision_skip": 1, "action_skip": 1, "chunk_length": 2},
    "instruction": "follow",
    "dry_run": False,
}
PAD = {"pad": {"topic": "/pad"}}
# The sensors' readings at rest, and how far a demonstration moves a joint for each unit beyond.
LEFT_BIAS_N, RIGHT_BIAS_N, EFFORT_BIAS_NM = 7.0, -30.0, 12.0
RAD_PER_UNIT = 0.02
FLOAT32_ARRAY = "std_msgs/msg/Float32MultiArray"


def loads(time_ns):
    """Return the left force, the right force and a's effort, less their biases.

    Each holds for half a second at a time, and tells nothing of the others.
    """
    return np.random.default_rng(time_ns // (500 * MS)).uniform(-4, 4, 3)


def serialised(topic, type_name, time_ns, **fields):
    store = typestore()
    data = store.serialize_cdr(store.types[type_name](**fields), type_name)
    return Message(topic, type_name, time_ns, bytes(data))


def header(time_ns):
    types = typestore().types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9))
    return types["std_msgs/msg/Header"](stamp, "")


def joint_efforts(time_ns, efforts, names=None):
    names = list(names or efforts)
    return serialised(
        "/joints",
        "sensor_msgs/msg/JointState",
        time_ns,
        header=header(time_ns),
        name=names,
        position=np.zeros(len(names)),
        velocity=np.zeros(0),
        effort=np.array(list(efforts.values()), float),
    )


def pad(time_ns, values):
    layout = typestore().types["std_msgs/msg/MultiArrayLayout"]([], 0)
    return serialised("/pad", FLOAT32_ARRAY, time_ns, layout=layout, data=np.float32(values))


def inputs_at(time_ns, load=None):
    """Return the messages of one sample period. The joints come in a changing order."""
    left, right, effort = loads(time_ns) if load is None else load
    ripple = np.sin(time_ns % 10**10 / 1e7) / 20
    efforts = [("a", EFFORT_BIAS_NM + effort), ("b", 2 + ripple), ("x", 3.0), ("wheel", np.nan)]
    turn = time_ns // SAMPLE_PERIOD % 4
    messages = [
        joint_efforts(time_ns, dict(efforts[turn:] + efforts[:turn])),
        standard.wrench("/left_force", time_ns, "", [LEFT_BIAS_N + left, ripple, 0, 0, 0, 0]),
        standard.wrench("/right_force", time_ns, "", [RIGHT_BIAS_N + right, 0, ripple, 0, 0, 0]),
    ]
    if time_ns % PERIOD == 0:
        pixels = np.full((8, 8, 3), 100 + time_ns // PERIOD % 3, np.uint8)
        messages.append(standard.rgb_image("/lead", time_ns, "", pixels))
    return messages


def demonstration(seconds=3.0):
    """Return each topic's messages. The episode starts at 0.6 s, and the loads just after it."""
    messages = [standard.string("/vla/state", T0 + 600 * MS, "running")]
    for now in range(T0, T0 + int(seconds * 1e9), SAMPLE_PERIOD):
        load = loads(now) * (now > T0 + 600 * MS)
        messages += [*inputs_at(now, load), pad(now, [1, (now - T0) / 1e9, 3])]
        if now % PERIOD == 0:
            a, x, b = RAD_PER_UNIT * load
            messages += [
                standard.float_array("/left", now, [a, b]),
                standard.float_array("/right", now, [x]),
            ]
    messages.sort(key=lambda message: message.topic)
    return {topic: list(own) for topic, own in groupby(messages, lambda message: message.topic)}


def trained(folder, config, steps):
    """Train `compact` with its default inputs, and return the checkpoint."""
    from vla_ros.training.trainer.train import train

    bag = write(folder / "demonstration", demonstration(25.0))
    train(bag, folder / "checkpoint", config, steps=steps, image_size=8, cache_dir=folder / "cache")
    return folder / "checkpoint"


def recorded_tare(message):
    return cdr.read_wrench(message.data)[1]
