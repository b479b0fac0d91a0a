"""What our client and our server share in their use of the `websockets` library."""

import logging
import socket
from contextlib import suppress
from typing import Any

from websockets.asyncio.connection import Connection

WEBSOCKET_SETTINGS: dict[str, Any] = {
    # Deflating camera images takes longer than sending them. openpi turns it off too.
    "compression": None,
    # Nobody pings: our client reads only during a call, and openpi's server not while it infers.
    "ping_interval": None,
    # Requests and replies alternate, so a peer that sends more is made to wait, not buffered.
    "max_queue": 1,
    # A logger outside the hierarchy, because the library's debug log would show the API key.
    "logger": logging.Logger("vla_ros.websockets", logging.CRITICAL),
}


def tcp_socket(family: socket.AddressFamily) -> socket.socket:
    """Return a socket for asyncio, on which the kernel notices a peer that has vanished."""
    # asyncio turns Nagle's delay off only on a socket that names its protocol.
    tcp = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    tcp.setblocking(False)
    return tcp


def abort(connection: Connection) -> None:
    """Close a connection now, dropping what is unsent. It may have closed already."""
    # CPython's transport raises this if it has closed by itself after draining its buffer.
    with suppress(AttributeError):
        connection.transport.abort()


def address_of(host: str, port: int, *, secure: bool = False) -> str:
    return f"{'wss' if secure else 'ws'}://{f'[{host}]' if ':' in host else host}:{port}"
