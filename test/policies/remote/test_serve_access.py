"""Our server behind a real reverse proxy, and with TLS. Everything listens on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from test_serve import NO_LOAD, SERVE, command, status_of
from websockets.sync.client import connect

from vla_ros.errors import ConfigError, ServerError
from vla_ros.policies.remote import relays
from vla_ros.policies.remote.server import Server

from support.peers import (
    PATIENCE_S,
    Echo,
    echoes,
    free_port,
    observed,
    plain_request,
    remote,
    running,
    served,
    wait_until,
)

pytestmark = [pytest.mark.live, pytest.mark.filterwarnings("ignore:connect..:DeprecationWarning")]

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
IS_ROOT = os.geteuid() == 0
# The least that passes a websocket on. It adds no header that tells of a proxy.
NGINX_CONFIG = """{user} daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t;
  server {{ listen 127.0.0.1:{port}; location / {{
    proxy_pass http://127.0.0.1:{upstream}; proxy_http_version 1.1;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection "upgrade"; }} }} }}"""


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def behind_nginx(server, user):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "nginx.conf")
        config.write_text(NGINX_CONFIG.format(user=user, port=port, upstream=server.port))
        with subprocess.Popen([NGINX, "-e", "stderr", "-p", folder, "-c", config]) as nginx:
            try:
                wait_until(lambda: listens(port))
                yield f"ws://127.0.0.1:{port}"
            finally:
                nginx.terminate()


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
@pytest.mark.parametrize("as_service", [False, True], ids=["same user", "its own user"])
def test_behind_a_plain_nginx_a_key_is_needed(as_service, caplog, monkeypatch):
    if as_service and not IS_ROOT:
        pytest.skip("only root can start nginx as another user")
    if as_service:  # its user must be enough, whatever it is called
        monkeypatch.setattr(relays, "_RELAYS", ())
    user = f"user {'www-data' if as_service else 'root'};" if IS_ROOT else ""
    with served(Echo()) as server, behind_nginx(server, user) as address:
        with pytest.raises(ServerError, match=r"behind a proxy.*Set VLA_ROS_API_KEY"):
            remote(address)
        with remote(server.address) as direct:
            assert echoes(direct)
    assert "needs an API key, because it" in caplog.text
    with served(Echo(), api_key="key") as server, behind_nginx(server, user) as address:
        with pytest.raises(ServerError, match="wants an API key"):
            remote(address)
        with remote(address, api_key="key") as policy:
            assert echoes(policy)


def test_without_a_key_another_users_connection_is_refused(monkeypatch):
    with served(Echo()) as server:
        assert status_of(server) == 101
        other = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: other)
        assert status_of(server) == 403


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_a_proxy_that_announces_itself_needs_a_key(header):
    with served(Echo()) as server:
        assert status_of(server, additional_headers={header: "for=unknown"}) == 403


@pytest.mark.parametrize(("host", "dialled"), [("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")])
def test_the_users_own_ipv6_socket_needs_no_key(host, dialled):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with running(Server(Echo(), host, 0)) as server:
        tcp = socket.create_connection((dialled, server.port))
        with connect(server.address, sock=tcp) as connection:
            assert connection.recv(PATIENCE_S)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Made by the manual's command."""
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificate")
    folder = tmp_path_factory.mktemp("tls")
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout key.pem -out cert.pem "
    new += "-subj /CN=gpu -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(new.split(), cwd=folder, check=True, capture_output=True)
    return str(folder / "cert.pem"), str(folder / "key.pem")


def test_with_tls_our_client_verifies_the_server_and_plain_text_is_not_served(certificate):
    cert, key = certificate
    policy = Echo()
    with served(policy, tls_cert=cert, tls_key=key) as server:
        assert server.address.startswith("wss://")
        with pytest.raises(ServerError, match="not trusted"):
            remote(server.address)
        with pytest.raises(ServerError, match="not valid for 'localhost'"):
            remote(server.address.replace("127.0.0.1", "localhost"), ca_file=cert)
        with pytest.raises(ServerError, match="write wss://"):
            remote(server.address.replace("wss", "ws"), first_timeout_s=2)
        with remote(server.address, ca_file=cert) as client:
            large = observed(size=(720, 1280))  # many TLS records, and several reads
            client.predict(large)
    (seen,) = policy.seen
    np.testing.assert_array_equal(seen.images["wrist"], large.images["wrist"])


def test_the_command_serves_openpis_client_over_tls(certificate, monkeypatch):
    cert, key = certificate
    monkeypatch.setenv("SSL_CERT_FILE", cert)
    arguments = ["--port", "0", "--policy", "sweep", "--tls-cert", cert, "--tls-key", key]
    with command(*arguments, VLA_ROS_API_KEY="key") as (_, port):
        client = WebsocketClientPolicy("wss://127.0.0.1", port, api_key="key")
        assert client.infer(plain_request(np.zeros(7), force=NO_LOAD))["actions"].shape[1] > 1


def test_half_a_certificate_or_a_wrong_key_is_refused_before_the_model_loads(certificate):
    cert, _ = certificate
    with pytest.raises(ConfigError, match="both a certificate and its key"):
        Server(Echo(), port=0, tls_cert=cert)
    arguments = ["--port", "0", "--checkpoint", "/absent", "--tls-cert", cert, "--tls-key", cert]
    done = subprocess.run([*SERVE, *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert "Cannot use the certificate" in done.stderr
