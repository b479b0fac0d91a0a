"""Servers, policies and observations for the tests of the protocol. All are on loopback."""

import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np
from openpi_client import msgpack_numpy
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from vla_ros import Observation, Policy, load_policy
from vla_ros.contract import Action, Camera, Contract, Force
from vla_ros.policies.policy import state_width
from vla_ros.policies.remote.server import Server

PATIENCE_S = 30
CONTRACT = Contract(
    cameras=(Camera(name="scene", width=16, height=12), Camera(name="wrist")),
    state_joints=("a", "b"),
    frame_period_ns=50_000_000,
    history=2,
    force=Force(features=("mean",)),
    action=Action(space="joint_absolute", joints=("a", "b"), chunk_length=3),
)


class Echo(Policy):
    """Holds the newest state, and keeps what it was shown. It waits while `gate` is clear."""

    def __init__(self, contract=CONTRACT):
        self.contract, self.seen, self.gate = contract, [], threading.Event()
        self.gate.set()

    def predict(self, observation):
        self.seen.append(observation)
        assert self.gate.wait(PATIENCE_S)
        return np.tile(observation.state[-1], (self.contract.action.chunk_length, 1))


def observed(contract=CONTRACT, seed=0, size=(20, 30), width=None):
    rng, slots, force = np.random.default_rng(seed), contract.history, contract.force
    return Observation(
        stamp_ns=1_800_000_000_123_456_789 + seed,
        instruction="pick up the red block",
        images={
            c.name: rng.integers(0, 256, (slots, c.height or size[0], c.width or size[1], 3), "u1")
            for c in contract.cameras
        },
        state=rng.uniform(-1, 1, (slots, width or state_width(contract))),
        mask=np.arange(slots) >= slots - 1,
        force=force and rng.normal(size=(slots, len(force.features), 6)).astype(np.float32),
        tare=force and tuple(rng.normal(size=6).tolist()),
    )


def plain_request(state=(1.0, 2.0), slots=2, **changes):
    """For `CONTRACT`, of a scene in which nothing moves."""
    image = np.zeros((slots, 12, 16, 3), np.uint8)
    request = {"images": {"scene": image, "wrist": image}, "state": np.array([state] * slots)}
    return request | {"force": np.zeros((slots, 1, 6)), "prompt": "go"} | changes


def echoes(policy, seed=0):
    observation = observed(seed=seed)
    return np.array_equal(policy.predict(observation), [observation.state[-1]] * 3)


def remote(address, preset="", **options):
    options = {"timeout_s": PATIENCE_S, "first_timeout_s": PATIENCE_S, **options}
    return closing(load_policy("remote", address, preset=preset, options=options))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(server):
    thread = threading.Thread(target=server.serve_forever, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        thread.join(PATIENCE_S)
        assert not thread.is_alive()


def served(policy, port=0, api_key=None, **limits):
    return running(Server(policy, "127.0.0.1", port, api_key, **limits))


@contextmanager
def scripted(handle, metadata=None, **settings):
    """Yield the address of a `websockets` server that greets, and then calls `handle`."""

    def greet(connection):
        with suppress(ConnectionClosed, OSError):
            connection.send(msgpack_numpy.packb(metadata or {}))
            handle(connection)

    with running(serve(greet, "127.0.0.1", 0, max_size=None, **settings)) as server:
        scheme = "wss" if "ssl" in settings else "ws"
        yield f"{scheme}://127.0.0.1:{server.socket.getsockname()[1]}"


@contextmanager
def greeted(server, **settings):
    """Yield a plain websocket to our server, after its metadata."""
    with connect(server.address, **settings) as connection:
        connection.recv(PATIENCE_S)
        yield connection
