"""Tells a client on this machine from a proxy that passes on a stranger's connection.

Both come from loopback, and a plain nginx `proxy_pass` adds no header. So the kernel is asked who
owns the other end of the connection. A proxy that is installed as a service runs as a user of its
own, whereas the end of an ssh tunnel belongs to the user who logged in.
"""

import ipaddress
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from websockets.datastructures import Headers

_PROC = Path("/proc")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
# The starts of the process names of programs that relay connections. They matter when one runs as
# the server's own user, as everything does in a container.
_RELAYS = (
    *("nginx", "openresty", "haproxy", "apache2", "httpd", "lighttpd", "caddy", "traefik"),
    *("envoy", "stunnel", "socat", "rinetd", "systemd-socket-", "ngrok", "cloudflared", "frpc"),
)
# The kernel's table of sockets is read in pages, and can skip a row while others come and go.
_READS = 3


@dataclass(frozen=True)
class _Socket:
    user_id: int
    inode: int


def why_not_local(headers: Headers, peer: Any, own: Any) -> str | None:
    """Return why a connection may be a stranger's, or None if it is this user's own.

    Args:
        headers: Of its HTTP request.
        peer, own: The addresses of its two ends, as `socket` gives them.
    """
    for name in headers:
        if name.lower().startswith(_PROXY_HEADERS):
            return "it came through a proxy"
    if not (_PROC / "net/tcp").exists():  # not Linux, so the headers are all that there is
        return None
    found = next(filter(None, (_find_socket(peer, own) for _ in range(_READS))), None)
    if found is None or found.user_id != os.geteuid():
        return "it comes from a proxy or a program of another user"
    if _held_by_a_relay(found):
        return "it came through a proxy"
    return None


def _find_socket(peer: Any, own: Any) -> _Socket | None:
    """Return the socket at the other end of a loopback connection."""
    if not (peer and own):  # it has closed already
        return None
    wanted = [(_plain(ipaddress.ip_address(host)), port) for host, port, *_ in (peer, own)]
    port = f":{peer[1]:04X}"
    for table in ("net/tcp", "net/tcp6"):
        with suppress(FileNotFoundError):  # IPv6 may be off
            for row in (_PROC / table).read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, user_id, _, inode, *_ = row.split()
                # A socket that no process holds any more has inode 0, and shows as root's.
                if local.endswith(port) and inode != "0":  # noqa: SIM102
                    if [_endpoint(local), _endpoint(remote)] == wanted:
                        return _Socket(int(user_id), int(inode))
    return None


def _endpoint(text: str) -> tuple[str, int]:
    """Parse ADDRESS:PORT in hexadecimal. The address is 32-bit words in this machine's order."""
    address, port = text.split(":")
    words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    return _plain(ipaddress.ip_address(packed)), int(port, 16)


def _plain(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> str:
    """An IPv6 socket that talks to an IPv4 one shows the same address in another form."""
    return str(getattr(address, "ipv4_mapped", None) or address)


def _held_by_a_relay(found: _Socket) -> bool:
    for process in _PROC.glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if (process / "comm").read_text(errors="replace").startswith(_RELAYS):
                for descriptor in (process / "fd").iterdir():
                    with suppress(OSError):
                        if os.readlink(descriptor) == f"socket:[{found.inode}]":
                            return True
    return False
