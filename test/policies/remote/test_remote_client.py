"""Our client against servers that are late, broken, restarted or not ours."""

import asyncio
import logging
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from openpi_client.msgpack_numpy import packb
from websockets.sync.server import serve

from vla_ros.config import load_config
from vla_ros.contract import Action, Statistics
from vla_ros.errors import ConfigError, ServerError
from vla_ros.policies.remote.metadata import describe
from vla_ros.timeline import Underway

from support.peers import (
    CONTRACT,
    PATIENCE_S,
    Echo,
    echoes,
    free_port,
    observed,
    remote,
    running,
    scripted,
    served,
    wait_until,
)

pytestmark = pytest.mark.live  # some deadlines are a tenth of a second

OURS = describe(CONTRACT)
GOOD = packb({"actions": np.zeros((3, 2))})


def answering(reply):
    def handle(connection):
        for _ in connection:
            connection.send(reply)

    return handle


def test_the_model_is_shown_exactly_what_the_robot_observed():
    model = Echo()
    sent = replace(observed(), instruction="抓 it", underway=Underway(np.full((2, 2), 0.1), 5))
    with served(model) as server, remote(server.address) as policy:
        assert policy.contract == CONTRACT
        policy.predict(sent)
        policy.predict(observed())
    seen, following = model.seen
    for name in ("state", "mask", "force"):
        np.testing.assert_array_equal(getattr(seen, name), getattr(sent, name), strict=True)
    for name, image in sent.images.items():
        np.testing.assert_array_equal(seen.images[name], image, strict=True)
        assert seen.images[name].flags.writeable
    assert (seen.stamp_ns, seen.instruction, seen.tare) == (sent.stamp_ns, "抓 it", sent.tare)
    np.testing.assert_array_equal(seen.underway.actions, sent.underway.actions, strict=True)
    assert seen.underway.delay_steps == 5
    assert following.underway is None


def test_an_image_is_shrunk_before_it_is_sent():
    large = np.zeros((2, 600, 800, 3), np.uint8)
    observation = replace(observed(), images={**observed().images, "scene": large})
    with served(Echo(), max_message_bytes=20_000) as server, remote(server.address) as policy:
        assert policy.predict(observation).shape == (3, 2)


def test_a_contract_without_joints_takes_the_robots_and_survives_a_restart():
    action = Action(space="joint_absolute", gripper={"open": 0, "closed": 1}, chunk_length=3)
    model = Echo(CONTRACT.model_copy(update={"state_joints": (), "action": action}))
    with served(model) as server, remote(server.address) as policy:
        policy.contract = load_config().bind(policy.contract)
        server.shutdown()
        with served(model, server.port):
            assert policy.predict(observed(policy.contract)).shape == (3, 7)
        assert len(policy.contract.action.joints) == 6


def test_loading_waits_for_a_server_that_is_starting_and_says_so(caplog):
    port = free_port()
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(remote, f"ws://127.0.0.1:{port}")
        wait_until(lambda: "Waiting up to 30 s" in caplog.text)
        with served(Echo(), port), loading.result(PATIENCE_S) as policy:
            assert echoes(policy)


def test_loading_gives_up_on_an_absent_server():
    with pytest.raises(ServerError, match=r"within 0\.3 s: Connection refused"):
        remote(f"ws://127.0.0.1:{free_port()}", first_timeout_s=0.3)


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_a_handshake_that_is_never_answered_times_out(scheme):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"{scheme}://127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(ServerError, match="does not respond"):
            remote(address, first_timeout_s=0.3)


def test_a_name_lookup_that_hangs_times_out_and_is_not_repeated(monkeypatch):
    asked, answer, look_up = [], threading.Event(), socket.getaddrinfo

    def slow(*arguments, **settings):
        asked.append(arguments)
        answer.wait(PATIENCE_S)
        return look_up(*arguments, **settings)

    with served(Echo()) as first, remote(first.address, timeout_s=0.2) as policy:
        assert echoes(policy)
        first.shutdown()
        with served(Echo(), first.port):
            monkeypatch.setattr(socket, "getaddrinfo", slow)
            while not asked:
                assert not _answers(policy, seed=1)
            with pytest.raises(ServerError, match="no answer in"):
                policy.predict(observed())
            assert len(asked) == 1
            answer.set()
            wait_until(lambda: _answers(policy, seed=2))


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("ws_proxy", "http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    with served(Echo()) as server, remote(server.address) as policy:
        assert echoes(policy)


def test_a_redirect_is_not_followed():
    def redirect(connection, _):
        response = connection.respond(302, "")
        response.headers["Location"] = other.address
        return response

    with (
        served(Echo(), api_key="key") as other,
        scripted(list, process_request=redirect) as address,
        pytest.raises(ServerError, match="HTTP 302"),
    ):
        remote(address, api_key="key")


def test_a_thread_that_runs_an_event_loop_can_call_as_a_notebook_does():
    async def cell():
        with remote(server.address) as policy:
            assert echoes(policy)
            server.shutdown()
            with pytest.raises(ServerError, match="No answer from"):
                policy.predict(observed())

    with served(Echo()) as server:
        asyncio.run(cell())


def test_the_answer_to_a_call_that_ctrl_c_ended_is_never_returned():
    class Interrupting(Echo):
        def predict(self, observation):
            if not self.seen:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            return super().predict(observation)

    model, before = Interrupting(), signal.signal(signal.SIGUSR1, signal.default_int_handler)
    model.gate.clear()
    try:
        with served(model) as server, remote(server.address) as policy:
            with pytest.raises(KeyboardInterrupt):
                policy.predict(observed(seed=1))
            threading.Timer(0.1, model.gate.set).start()  # once the next request is under way
            assert echoes(policy, seed=2)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_clients_that_close_or_fail_leave_no_descriptor_open():
    code = """
import gc, os, vla_ros
gc.disable()
def load(address):
    options = {"first_timeout_s": 0.05} if address != ours else {}
    return vla_ros.load_policy("remote", address, options=options)
ours, *others = os.environ["ADDRESSES"].split()
load(ours).close()
before = len(os.listdir("/proc/self/fd"))
load(ours).close()
for address in others:
    try:
        load(address)
    except vla_ros.VlaRosError:
        pass
print(len(os.listdir("/proc/self/fd")) - before)
"""
    with served(Echo()) as server, socket.create_server(("127.0.0.1", 0)) as mute:
        ports = (mute.getsockname()[1], free_port())
        others = [f"{scheme}://127.0.0.1:{port}" for scheme in ("ws", "wss") for port in ports]
        variables = os.environ | {"ADDRESSES": " ".join([server.address, *others])}
        assert int(subprocess.check_output([sys.executable, "-c", code], env=variables)) == 0


def test_wss_to_our_own_server_says_that_it_has_no_tls():
    with served(Echo()) as server, pytest.raises(ServerError, match="write ws://"):
        remote(server.address.replace("ws", "wss"), first_timeout_s=0.5)


def test_metadata_that_never_comes_times_out():
    with running(serve(list, "127.0.0.1", 0)) as server:
        address = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        with pytest.raises(ServerError, match="does not respond"):
            remote(address, first_timeout_s=0.3)


def test_the_first_call_may_take_longer_and_a_late_answer_is_never_returned():
    model = Echo()
    with served(model) as server, remote(server.address, timeout_s=0.3) as policy:
        model.gate.clear()
        threading.Timer(0.5, model.gate.set).start()
        assert echoes(policy, seed=1)
        model.gate.clear()
        with pytest.raises(ServerError, match=r"no answer in 0\.3 s"):
            policy.predict(observed(seed=2))
        model.gate.set()
        wait_until(lambda: _answers(policy, seed=3))


def _answers(policy, seed):
    """A busy machine may miss a short timeout, but an answer must be the right one."""
    try:
        assert echoes(policy, seed)
    except ServerError:
        return False
    return True


def test_an_answer_that_nobody_asked_for_is_not_taken():
    repeated = threading.Event()

    def stutter(connection):
        for _ in connection:
            connection.send(GOOD)
            connection.send(packb({"actions": np.ones((3, 2))}))
            repeated.set()

    with scripted(stutter, OURS) as address, remote(address) as policy:
        assert not policy.predict(observed()).any()
        assert repeated.wait(PATIENCE_S)
        assert not policy.predict(observed()).any()


def test_a_reply_that_trickles_times_out():
    def slowly():
        for _ in range(1000):
            time.sleep(0.02)
            yield b"\0"

    def trickle(connection):
        connection.recv()
        connection.send(GOOD)
        connection.recv()
        connection.send(slowly())

    with scripted(trickle, OURS) as address, remote(address, timeout_s=0.3) as policy:
        policy.predict(observed())
        with pytest.raises(ServerError, match="no answer in"):
            policy.predict(observed())


def test_sending_to_a_frozen_server_times_out():
    thawed = threading.Event()

    def freeze(connection):
        connection.recv()
        with connection.protocol_mutex:  # which its reading thread needs
            connection.protocol.send_binary(GOOD)
            connection.send_data()
            thawed.wait(PATIENCE_S)

    with scripted(freeze, OURS) as address, remote(address, timeout_s=0.3) as policy:
        policy.predict(observed())
        with pytest.raises(ServerError, match="no answer in"):
            policy.predict(observed(size=(2000, 2000)))
        thawed.set()


def test_closing_ends_a_call_that_is_waiting():
    model = Echo()
    model.gate.clear()
    with served(model) as server, remote(server.address) as policy, ThreadPoolExecutor() as pool:
        call = pool.submit(policy.predict, observed())
        wait_until(lambda: model.seen)
        policy.close()
        with pytest.raises(ServerError, match="has been closed"):
            call.result(PATIENCE_S)
        model.gate.set()


def test_a_connection_closed_while_idle_costs_no_call():
    def once(connection):
        connection.recv()
        connection.send(GOOD)

    with scripted(once, OURS, close_timeout=0) as address, remote(address) as policy:
        for _ in range(5):
            assert policy.predict(observed()).shape == (3, 2)


def test_a_restarted_server_may_change_its_statistics_but_not_its_contract():
    with served(Echo()) as first, remote(first.address) as policy:
        first.shutdown()
        with pytest.raises(ServerError, match="No answer from"):
            policy.predict(observed())
        other = Echo(CONTRACT.model_copy(update={"action_skip": 4}))
        with served(other, first.port), pytest.raises(ServerError, match="action_skip is 4, not 1"):
            policy.predict(observed())
        assert not other.seen
        statistics = {"state": Statistics(mean=(1, 2), scale=(3, 4))}
        with served(Echo(CONTRACT.model_copy(update={"statistics": statistics})), first.port):
            assert echoes(policy)


def test_a_preset_is_not_applied_to_our_server_when_it_takes_an_openpi_servers_place():
    metadata = {"reset_pose": [0.0]}
    with (
        scripted(lambda _: None, metadata, close_timeout=0) as address,
        remote(address, "libero") as policy,
    ):
        metadata.update(OURS)
        with pytest.raises(ServerError, match="another kind of server"):
            policy.predict(observed(policy.contract))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (packb({"actions": np.zeros((3, 5))}), r"shape \(3, 5\), not \(steps, 2\)"),
        (packb({"actions": np.zeros(2)}), r"shape \(2,\)"),
        (packb({"actions": np.zeros((4, 2))}), "4 steps, and the contract 3"),
        (packb({"actions": np.full((3, 2), np.nan)}), "NaN"),
        (packb({"actions": np.zeros((3, 2), np.int64)}), "int64"),
        (packb({"actions": "left"}), "not an array"),
        (packb({"action": 1}), "no 'actions'"),
        (packb([1]), "not a map"),
        (b"\xc1", "msgpack"),
        (bytes(17 << 20), "too big"),
        ("Traceback:\n  File x\nKeyError: 'state'\x1b\n", "reports: KeyError: 'state' $"),
    ],
    ids=range(11),
)
def test_an_unusable_reply_is_refused(reply, message):
    with (
        scripted(answering(reply), OURS) as address,
        remote(address) as policy,
        pytest.raises(ServerError, match=message),
    ):
        policy.predict(observed())


@pytest.mark.parametrize(
    ("metadata", "given", "error", "message"),
    [
        ({}, {}, ConfigError, "Give a preset: droid, libero, aloha"),
        ({}, {"preset": "driod"}, ConfigError, "Did you mean 'droid'"),
        ({}, {"timeout": 1}, ConfigError, "Did you mean 'timeout_s'"),
        ({}, {"timeout_s": 0}, ConfigError, "greater than 0"),
        ({}, {"api_key": "a\nb"}, ConfigError, "printable"),
        (OURS, {"preset": "libero"}, ConfigError, "Remove the preset"),
        (OURS, {"chunk": 2}, ConfigError, "Remove the option chunk"),
        ({"vla_ros": {"version": 2}}, {}, ServerError, "version 2"),
        ({"vla_ros": {"version": 1, "contract": {}}}, {}, ServerError, "cameras: this key"),
    ],
)
def test_settings_that_do_not_suit_the_server_are_refused(metadata, given, error, message):
    with scripted(list, metadata) as address, pytest.raises(error, match=message):
        remote(address, **given)


@pytest.mark.parametrize(
    "address", ["", "pick", "127.0.0.1:1", "ws://127.0.0.1:x", "ws://me:secret@127.0.0.1:1"]
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(ConfigError, match="address") as raised:
        remote(address)
    assert "secret" not in str(raised.value)


def test_the_key_comes_from_the_environment_and_is_in_no_message(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.delenv("VLA_ROS_API_KEY", raising=False)
    with served(Echo(), api_key="secret-1") as server:
        with pytest.raises(ServerError, match="wants an API key"):
            remote(server.address)
        monkeypatch.setenv("VLA_ROS_API_KEY", "secret-1\r\n")
        with remote(server.address) as policy:
            assert echoes(policy)
        with pytest.raises(ServerError, match="refused the API key") as raised:
            remote(server.address + "/?token=secret-3", api_key="secret-2")
    assert "secret" not in caplog.text + str(raised.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificates")
def test_wss_checks_the_certificate_and_its_name(tmp_path):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for arguments in (
        "-subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=gpu -keyout key -out pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {arguments}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls, ca_file = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), str(tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "pem", tmp_path / "key")
    with scripted(answering(GOOD), OURS, ssl=tls) as address:
        with remote(address, ca_file=ca_file) as policy:
            for _ in range(3):
                assert policy.predict(observed(size=(480, 640))).shape == (3, 2)
        with pytest.raises(ServerError, match="not trusted"):
            remote(address)
        with pytest.raises(ServerError, match="not valid for 'localhost'"):
            remote(address.replace("127.0.0.1", "localhost"), ca_file=ca_file)


def test_client_and_server_import_no_model_library_ros_or_simulator():
    code = (
        "import sys, vla_ros.cli, vla_ros.policies.remote.policy, vla_ros.policies.remote.server;"
        "print(*{'torch', 'huggingface_hub', 'rclpy', 'mujoco'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
