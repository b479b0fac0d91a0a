"""Who may reach a server: the address that it binds, and the answer to each HTTP request."""

import errno
import ipaddress
import socket
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from vla_ros.errors import ConfigError
from vla_ros.policies.remote.api_key import KEY_VARIABLE, authorizes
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


def http_answer(connection: ServerConnection, request: Request, api_key: str) -> Response | None:
    """Return the answer to a health check or a refusal, or None to open a websocket."""
    if request.path.partition("?")[0] == "/healthz":
        return connection.respond(HTTPStatus.OK, "OK\n")
    if api_key and not authorizes(",".join(request.headers.get_all("Authorization")), api_key):
        response = connection.respond(HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong.\n")
        response.headers["WWW-Authenticate"] = "Api-Key"
        return response
    # Any page in a browser on this machine can reach loopback, and only browsers send Origin.
    if not api_key and "Origin" in request.headers:
        return connection.respond(
            HTTPStatus.FORBIDDEN, "Without an API key, no Origin is served.\n"
        )
    return None
