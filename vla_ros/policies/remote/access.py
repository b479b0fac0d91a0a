"""Who may reach a server: the address that it binds, its TLS, and each HTTP request's answer."""

import errno
import ipaddress
import socket
import ssl
from http import HTTPStatus
from pathlib import Path

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from vla_ros.errors import ConfigError
from vla_ros.policies.remote.api_key import KEY_VARIABLE, NO_KEY_CURE, authorizes
from vla_ros.policies.remote.relays import why_not_local
from vla_ros.policies.remote.transport import tcp_socket


def bound_socket(host: str, port: int, api_key: str) -> socket.socket:
    """Return a socket that does not listen yet. Without a key, only loopback is bound."""
    if not 0 <= port <= 65535:
        raise ConfigError(f"The port is {port}; it must be 0 to 65535.")
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"The host '{host}' is not an address: {error}.") from error
    family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (api_key or ipaddress.ip_address(address[0]).is_loopback):
        raise ConfigError(
            f"Other machines can reach {address[0]}, so the server needs an API key. Set "
            f"{KEY_VARIABLE} here and on each robot, or keep to 127.0.0.1 and use an ssh tunnel."
        )
    listener = tcp_socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        taken = error.errno == errno.EADDRINUSE
        cure = "Stop the server that has it, or give another --port" if taken else "Check both"
        raise ConfigError(
            f"Cannot listen on port {port} of {host}: {error.strerror}. {cure}."
        ) from error
    return listener


def server_tls(certificate: str | Path | None, key: str | Path | None) -> ssl.SSLContext | None:
    """Return the TLS context for a certificate and its private key, or None if neither is given.

    Args:
        certificate: A PEM file: the server's certificate, and then any intermediate ones.
        key: A PEM file, without a passphrase.
    """
    if certificate is None and key is None:
        return None
    if not (certificate and key):
        raise ConfigError("TLS needs both a certificate and its key: --tls-cert and --tls-key.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        # With no password at all, OpenSSL would wait for one on the terminal.
        context.load_cert_chain(Path(certificate).expanduser(), Path(key).expanduser(), password="")
    except OSError as error:
        raise ConfigError(
            f"Cannot use the certificate {certificate} with the key {key}: {error}. Both must be "
            "PEM files that belong together, and the key must have no passphrase."
        ) from error
    return context


def http_answer(connection: ServerConnection, request: Request, api_key: str) -> Response | None:
    """Return the answer to a health check or a refusal, or None to open a websocket."""
    if request.path.partition("?")[0] == "/healthz":
        return connection.respond(HTTPStatus.OK, "OK\n")
    if api_key and not authorizes(",".join(request.headers.get_all("Authorization")), api_key):
        response = connection.respond(HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong.\n")
        response.headers["WWW-Authenticate"] = "Api-Key"
        return response
    if api_key:
        return None
    # Any page in a browser on this machine can reach loopback, and only browsers send Origin.
    why = "it comes from a web page" if "Origin" in request.headers else None
    why = why or why_not_local(request.headers, connection.remote_address, connection.local_address)
    if why:
        text = f"This connection needs an API key, because {why}. {NO_KEY_CURE}\n"
        return connection.respond(HTTPStatus.FORBIDDEN, text)
    return None
