"""The server, over real sockets, with openpi's client and ours."""

import os
import platform
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection

import numpy as np
import pytest
from openpi_client.msgpack_numpy import packb, unpackb
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame as WireFrame
from websockets.frames import Opcode
from websockets.uri import parse_uri

from vla_ros import Policy, load_policy
from vla_ros.cli.serve import serve
from vla_ros.contract import Action, Camera, Contract
from vla_ros.errors import CheckpointError, ConfigError, ServerError
from vla_ros.policies.policy import blank_observation
from vla_ros.policies.remote.server import Server
from vla_ros.timeline import Frame

from support.peers import (
    PATIENCE_S,
    Echo,
    echoes,
    greeted,
    observed,
    plain_request,
    remote,
    served,
    wait_until,
)

pytestmark = [
    pytest.mark.live,  # some deadlines are a tenth of a second
    # openpi's client opens its websocket in a way that websockets 17 deprecates.
    pytest.mark.filterwarnings("ignore:connect..:DeprecationWarning"),
]

SERVE = [sys.executable, "-m", "vla_ros.cli", "serve"]
NO_LOAD = np.zeros((2, 5, 6))  # the force that the policy `sweep` takes


def health(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", "/healthz")
        response = connection.getresponse()
        return response.status, response.read()


def status_of(server, **settings):
    try:
        with greeted(server, **settings):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def answer(connection):
    return unpackb(connection.recv(PATIENCE_S))["actions"][0].tolist()


@contextmanager
def command(*arguments, **variables):
    """Yield `vla-ros serve` and its port, once it listens."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SERVE, *arguments], env=os.environ | variables, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert "://127.0.0.1:" in line, process.stderr.read()
            yield process, int(line.rpartition(":")[2])
        finally:
            process.kill()


def test_both_clients_get_the_very_actions_that_a_local_model_gives(shipped_policy):
    contract = shipped_policy.contract
    whole = observed(contract)
    pictures = {name: np.tile(slots[0], (2, 3, 1)) for name, slots in whole.images.items()}
    small = {c.name: Frame(pictures[c.name].copy).pixels(c) for c in contract.cameras}
    still = replace(
        blank_observation(contract),
        instruction=whole.instruction,
        images={name: np.stack([image, image]) for name, image in small.items()},
        state=whole.state[[0, 0]],
    )
    request = {"images": {name: np.stack([image, image]) for name, image in pictures.items()}}
    request |= {"state": still.state, "force": still.force, "prompt": whole.instruction}
    with served(shipped_policy) as server, remote(server.address) as ours:
        theirs = WebsocketClientPolicy("127.0.0.1", server.port)
        assert np.array_equal(theirs.infer(request)["actions"], shipped_policy.predict(still))
        assert ours.contract == contract
        assert np.array_equal(ours.predict(whole), shipped_policy.predict(whole))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_openpis_client_ends_cleanly_and_frees_its_port(ending):
    local = load_policy("sweep", "")
    state = np.random.default_rng(0).uniform(-2, 2, 7)
    expected = local.predict(
        replace(blank_observation(local.contract), state=np.array([state] * 2))
    )
    with command("--port", "0", "--policy", "sweep", VLA_ROS_API_KEY="key") as (process, port):
        with pytest.raises(InvalidStatus, match="401"):
            WebsocketClientPolicy("127.0.0.1", port)
        client = WebsocketClientPolicy("127.0.0.1", port, api_key="key")
        assert set(client.get_server_metadata()["request"]["images"]) == {"scene", "wrist"}
        first, second = (client.infer(plain_request(state, force=NO_LOAD)) for _ in range(2))
        process.send_signal(ending)
        assert process.wait(PATIENCE_S) == 0
        assert "Traceback" not in process.stderr.read()
    np.testing.assert_array_equal(first["actions"], expected)
    assert 0 < first["policy_timing"]["infer_ms"] <= first["server_timing"]["infer_ms"]
    assert second["server_timing"]["prev_total_ms"] >= first["server_timing"]["infer_ms"]
    with served(Echo(), port):
        assert health(port)[0] == 200


def test_a_model_is_not_warmed_on_a_state_that_only_a_robot_can_size(monkeypatch, caplog):
    class Unbound(Policy):
        contract = Contract(
            cameras=[Camera(name="scene")],
            frame_period_ns=50_000_000,
            action=Action(space="joint_absolute", chunk_length=1),
        )

        def predict(self, observation):
            return observation.state + np.ones(6)

    started = []
    caplog.set_level("INFO", Server.__module__)  # so that the command's own is undone
    monkeypatch.setattr("vla_ros.policies.loading.load_configured", lambda _: Unbound())
    monkeypatch.setattr("vla_ros.policies.remote.allocator.keep_freed_memory", lambda: None)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setattr(Server, "serve_forever", lambda self: started.append(self.shutdown()))
    serve(port=0)
    assert started


def test_a_port_in_use_is_named_before_the_model_loads():
    with served(Echo()) as server:
        arguments = ["--port", str(server.port), "--checkpoint", "/absent"]
        done = subprocess.run([*SERVE, *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert f"Cannot listen on port {server.port}" in done.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
@pytest.mark.parametrize("key", [None, " \n"])
def test_any_address_but_loopback_needs_a_key(host, key, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it was bound"))
    with pytest.raises(ConfigError, match="needs an API key"):
        Server(Echo(), host, 0, key)


def test_a_key_is_checked_but_health_is_public():
    with served(Echo(), api_key="key") as server:
        for header, status in {"Api-Key key": 101, "Api-Key ke": 401, "key": 401}.items():
            assert status_of(server, additional_headers={"Authorization": header}) == status
        assert status_of(server) == 401
        assert health(server.port) == (200, b"OK\n")


def test_without_a_key_a_browser_is_refused():
    with served(Echo()) as server:
        assert status_of(server, origin="http://localhost") == 403


@pytest.mark.parametrize(
    ("message", "complaint"),
    [("hello", "it is text"), (b"\xc1", "msgpack"), (packb(plain_request([1])), "'state' has")],
    ids=range(3),
)
def test_a_bad_message_ends_only_its_own_connection(message, complaint):
    with served(Echo()) as server, greeted(server) as good, greeted(server) as bad:
        bad.send(message)
        assert complaint in bad.recv(PATIENCE_S)
        with pytest.raises(ConnectionClosed, match="1011"):
            bad.recv(PATIENCE_S)
        whole = packb(plain_request())
        good.send([whole[:100], b"", whole[100:]])
        assert answer(good) == [1, 2]


def test_long_and_short_frames_are_read_however_the_stream_is_cut():
    requests = [plain_request([index, 0], padding=bytes(index % 3 * 70_001)) for index in range(12)]
    frames = [WireFrame(Opcode.BINARY, packb(each)).serialize(mask=True) for each in requests]
    ping, rng = WireFrame(Opcode.PING, b"").serialize(mask=True), np.random.default_rng(0)
    with served(Echo()) as server, greeted(server) as client:
        for index, frame in enumerate(frames * 3):
            data = ping * rng.integers(2) + frame + ping * rng.integers(2)
            cut = rng.choice([1, 6, 8, 14, 20, 1000, len(data) - 1])
            for part in (data[:cut], data[cut:]):
                client.socket.sendall(part)
                time.sleep(0.002)
            assert answer(client) == [index % 12, 0]
        client.socket.sendall(b"".join(frames))
        assert [answer(client)[0] for _ in frames] == list(range(12))


def test_a_models_failure_is_logged_and_its_words_are_kept_from_the_client(caplog):
    class Failing(Echo):
        def predict(self, observation):
            if observation.instruction == "raise":
                raise CheckpointError("/home/me/weights is bad")
            return super().predict(observation) * (np.nan if observation.instruction == "" else 1)

    with served(Failing()) as server, remote(server.address) as policy:
        for instruction in ("raise", ""):
            with pytest.raises(ServerError, match="The model failed") as raised:
                policy.predict(replace(observed(), instruction=instruction))
            assert "/home" not in str(raised.value)
            assert echoes(policy)
    assert "/home/me/weights is bad" in caplog.text


def test_a_message_over_the_limit_is_refused_with_the_limit():
    with served(Echo(), max_message_bytes=50_000) as server, remote(server.address) as policy:
        with pytest.raises(ServerError, match=r"too big.* 50000"):
            policy.predict(observed(size=(1000, 1000)))
        assert echoes(policy)


def test_a_client_that_stops_reading_is_dropped(monkeypatch, caplog):
    class Verbose(Echo):
        def predict(self, observation):
            return np.zeros((1 << 20, 4))  # far more than the sockets' buffers hold

    monkeypatch.setattr("vla_ros.policies.remote.server._SEND_S", 0.1)
    caplog.set_level("INFO", Server.__module__)
    with served(Verbose()) as server, socket.create_connection(("127.0.0.1", server.port)) as tcp:
        protocol = ClientProtocol(parse_uri(server.address))
        protocol.send_request(protocol.connect())
        tcp.sendall(b"".join(protocol.data_to_send()))
        assert tcp.recv(12) == b"HTTP/1.1 101"
        tcp.sendall(WireFrame(Opcode.BINARY, packb(plain_request())).serialize(mask=True))
        wait_until(lambda: " left: " in caplog.text)


def test_a_shutdown_does_not_wait_for_a_model_that_hangs(monkeypatch):
    monkeypatch.setattr("vla_ros.policies.remote.server._SHUTDOWN_S", 0.5)
    model = Echo()
    model.gate.clear()
    with ExitStack() as stack:
        with served(model) as server:
            client = stack.enter_context(greeted(server))
            client.send(packb(plain_request()))
            wait_until(lambda: model.seen)
        with pytest.raises(ConnectionClosed):
            client.recv(PATIENCE_S)
    model.gate.set()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_server_keeps_freed_memory_unless_the_user_has_set_the_allocator():
    code = (
        "from vla_ros.policies.remote.allocator import keep_freed_memory\n"
        "keep_freed_memory()\n"
        "def resident(): return int(open('/proc/self/statm').read().split()[1])\n"
        "block = b'x' * (20 << 20); before = resident(); del block; print(before - resident())"
    )

    def pages_returned(**variables):
        plain = {name: text for name, text in os.environ.items() if not name.startswith("MALLOC_")}
        return int(subprocess.check_output([sys.executable, "-c", code], env=plain | variables))

    assert pages_returned() < 100 < pages_returned(MALLOC_MMAP_THRESHOLD_="131072")


def test_a_full_server_refuses_until_a_client_leaves():
    with served(Echo(), max_clients=1, idle_s=1000) as server:
        with greeted(server):
            assert status_of(server) == 503
            assert health(server.port)[0] == 200
        wait_until(lambda: status_of(server) == 101)


def test_an_idle_client_makes_room_but_one_that_waits_for_its_answer_does_not():
    model = Echo()
    with (
        served(model, max_clients=1, idle_s=0) as server,
        greeted(server) as idle,
        greeted(server) as busy,
    ):
        with pytest.raises(ConnectionClosed):
            idle.recv(PATIENCE_S)
        model.gate.clear()
        busy.send(packb(plain_request()))
        wait_until(lambda: model.seen)
        assert status_of(server) == 503
        model.gate.set()
        assert answer(busy) == [1, 2]


def test_connections_that_never_finish_their_handshake_lock_nobody_out():
    with served(Echo(), max_clients=1) as server, ExitStack() as stack:
        for index in range(80):
            mute = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            mute.sendall([b"GET / HTTP/1.1\r\n", b"\x16\x03\x01\r\n\r\n"][index % 2])
        with remote(server.address) as policy:
            assert echoes(policy)


def test_during_an_inference_health_and_pings_are_answered_and_requests_queue_in_order():
    model = Echo()
    model.gate.clear()
    with served(model) as server, ExitStack() as stack:
        clients = [stack.enter_context(greeted(server)) for _ in range(5)]
        for index, client in enumerate(clients):
            client.send(packb(plain_request([index, 0])))
            assert client.ping().wait(PATIENCE_S)  # so the server has read the request
        wait_until(lambda: model.seen)
        assert health(server.port)[0] == 200
        assert clients[0].ping().wait(PATIENCE_S)
        clients.pop(2).close()
        assert len(model.seen) == 1
        model.gate.set()
        assert [answer(client)[0] for client in clients] == [0, 1, 3, 4]
    assert [each.state[0, 0] for each in model.seen] == [0, 1, 3, 4]


def test_robots_that_share_a_server_each_get_their_own_answers():
    class Reusing(Echo):
        chunk = np.zeros((3, 2))

        def predict(self, observation):
            self.chunk[:] = observation.state[-1]
            time.sleep(0.001)
            return self.chunk

    def robot(number):
        with remote(server.address) as policy:
            return all(echoes(policy, seed=100 * number + call) for call in range(25))

    with served(Reusing()) as server, ThreadPoolExecutor(4) as pool:
        assert all(pool.map(robot, range(4)))
