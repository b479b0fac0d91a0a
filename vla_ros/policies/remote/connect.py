"""Opens a websocket to a server, and says in plain words why it could not."""

import asyncio
import socket
import ssl
import threading
from concurrent import futures
from http import HTTPStatus
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.uri import parse_uri

from vla_ros.errors import ConfigError, ServerError
from vla_ros.policies.remote.api_key import KEY_VARIABLE, NO_KEY_CURE, authorization
from vla_ros.policies.remote.transport import WEBSOCKET_SETTINGS, address_of, tcp_socket

# Far above any action chunk. It bounds what a broken server can make the robot allocate.
MAX_REPLY_BYTES = 16 << 20


class Connector:
    """A server's address and credentials, checked once and used for every new connection.

    Attributes:
        name: The address for messages. It has no path or query, which may hold a secret.
    """

    def __init__(self, address: str, api_key: str, ca_file: str) -> None:
        self._address = address.strip()
        try:
            self._uri = uri = parse_uri(self._address)
            uri.host.encode("idna")
        except (InvalidURI, ValueError):
            shown = address.rpartition("@")[2].partition("?")[0]
            raise ConfigError(
                f"With the policy remote, the checkpoint is the server's address, such as "
                f"ws://127.0.0.1:8000 or wss://gpu.example.org; found '{shown}'."
            ) from None
        if uri.user_info:
            raise ConfigError(f"The server's address holds a password. Set {KEY_VARIABLE} instead.")
        if ca_file and not uri.secure:
            raise ConfigError("The option ca_file is for a wss:// address, but this one is ws://.")
        self.name = address_of(uri.host, uri.port, secure=uri.secure)
        self._headers = {"Authorization": authorization(api_key)} if api_key else {}
        self._tls = _tls_context(ca_file) if uri.secure else None
        self._lookup: futures.Future[Any] | None = None

    async def connect(self, deadline: float) -> ClientConnection:
        """Look the name up, connect, and do the TLS and websocket handshakes.

        Args:
            deadline: When the caller will cancel this, in seconds on the event loop's clock.

        Raises:
            OSError: Trying again may help.
            ServerError: It cannot.
        """
        # Given a socket, no version of the library uses a proxy from the environment.
        tcp = await self._connect_tcp(deadline)
        try:
            return await _ConnectWithoutRedirects(
                self._address,
                sock=tcp,
                ssl=self._tls,
                additional_headers=self._headers,
                open_timeout=None,
                max_size=MAX_REPLY_BYTES,
                **WEBSOCKET_SETTINGS,
            )
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code) from None
        except ssl.SSLCertVerificationError as error:
            raise ServerError(
                f"The certificate of {self.name} is not trusted: "
                f"{error.verify_message.rstrip('.')}. For an authority of your own, give the "
                "option ca_file."
            ) from error
        except (ssl.SSLEOFError, ConnectionResetError) as error:
            if self._tls is None:
                raise
            # Worth another try, because a tunnel whose far end is still starting does the same.
            raise ConnectionError(
                "it hangs up on TLS. For `vla-ros serve` without --tls-cert, write ws://"
            ) from error
        except ssl.SSLError as error:
            raise ServerError(
                f"{self.name} does not speak TLS ({error.reason}). Is its address ws://?"
            ) from error
        except (WebSocketException, EOFError, ValueError) as error:
            # websockets 14 raises the last two for an answer that is missing or is not HTTP.
            hint = "" if self._tls else ". For a server with TLS, write wss://"
            raise ConnectionError(f"it did not complete a websocket handshake{hint}") from error

    def _refusal(self, status: int) -> Exception:
        if status == HTTPStatus.FORBIDDEN:
            return ServerError(
                f"{self.name} refuses this client (HTTP 403), as a server without an API key does "
                f"behind a proxy or for another user. {NO_KEY_CURE}"
            )
        if status == HTTPStatus.UNAUTHORIZED:
            fault = "refused the API key" if self._headers else "wants an API key"
            return ServerError(f"{self.name} {fault}. Set {KEY_VARIABLE} to the server's.")
        if status >= 500:  # also what a proxy says of a server that is still starting
            return ConnectionError(f"it is full or not ready (HTTP {status})")
        return ServerError(
            f"{self.name} answers HTTP {status}, not as a policy server. Check the address."
        )

    async def _connect_tcp(self, deadline: float) -> socket.socket:
        loop = asyncio.get_running_loop()
        addresses = await self._resolve()
        failure = OSError("the name has no address")
        for index, (family, _, _, _, address) in enumerate(addresses):
            # Each address gets a share of the time, so that a dead IPv6 route leaves some for IPv4.
            share_s = (deadline - loop.time()) / (len(addresses) - index)
            try:
                return await asyncio.wait_for(_connected_to(family, address), share_s)
            except asyncio.TimeoutError:
                failure = TimeoutError()
            except OSError as error:
                failure = error
        raise failure

    async def _resolve(self) -> Any:
        """Return the results of `getaddrinfo`, which cannot be interrupted.

        asyncio's own lookup would start a thread for every attempt, and wait for them all at exit.
        This one runs on a daemon thread, and the next attempt takes over one that is unfinished.
        """
        if self._lookup is None:
            self._lookup = futures.Future()
            self._lookup.set_running_or_notify_cancel()  # so that a deadline does not cancel it
            threading.Thread(target=self._look_up, args=[self._lookup], daemon=True).start()
        try:
            return await asyncio.wrap_future(self._lookup)
        finally:
            if self._lookup.done():
                self._lookup = None

    def _look_up(self, lookup: "futures.Future[Any]") -> None:
        try:
            lookup.set_result(
                socket.getaddrinfo(self._uri.host, self._uri.port, type=socket.SOCK_STREAM)
            )
        except OSError as error:
            lookup.set_exception(error)


class _ConnectWithoutRedirects(connect):
    """Reports a redirect as its HTTP status. The key and the images go to the given server only."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


async def _connected_to(family: socket.AddressFamily, address: Any) -> socket.socket:
    tcp = tcp_socket(family)
    try:
        await asyncio.get_running_loop().sock_connect(tcp, address)
        # Retrying a free local port for long enough ends with a socket connected to itself.
        if tcp.getsockname() == tcp.getpeername():
            raise ConnectionRefusedError("Connection refused")
    except BaseException:
        tcp.close()
        raise
    return tcp


def _tls_context(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=Path(ca_file).expanduser() if ca_file else None)
    except OSError as error:
        raise ConfigError(f"The ca_file {ca_file} is not a PEM certificate: {error}") from error
