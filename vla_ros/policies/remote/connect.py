"""Opens a websocket to a server: name, TCP, TLS and handshake, all before one deadline."""

import socket
import ssl
import threading
from concurrent import futures
from http import HTTPStatus
from pathlib import Path
from typing import Any

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidURI
from websockets.http11 import Response
from websockets.uri import parse_uri

from vla_ros.errors import ConfigError, ServerError
from vla_ros.policies.remote.api_key import KEY_VARIABLE, authorization
from vla_ros.policies.remote.link import SILENT, Link
from vla_ros.policies.remote.wire import seconds_until

MAX_REPLY_BYTES = 16 << 20


class Dialler:
    """`name` is the address for messages: a path or query may hold a secret."""

    def __init__(self, address: str, api_key: str, ca_file: str) -> None:
        try:
            self._uri = uri = parse_uri(address.strip())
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
        self._api_key = api_key
        self._tls = _tls_context(ca_file) if uri.secure else None
        self._lookup: futures.Future[Any] | None = None

    def dial(self, deadline: float) -> Link:
        """Raise OSError where trying again may help, and ServerError where it cannot."""
        protocol = ClientProtocol(self._uri, max_size=MAX_REPLY_BYTES, logger=SILENT)
        request = protocol.connect()
        if self._api_key:
            request.headers["Authorization"] = authorization(self._api_key)
        protocol.send_request(request)
        link = Link(self._secured(self._connected(deadline), deadline), protocol, MAX_REPLY_BYTES)
        try:
            response = link.opening(deadline)
            assert isinstance(response, Response)
            if protocol.handshake_exc:
                raise self._refusal(response.status_code)
        except BaseException:
            link.close()
            raise
        return link

    def _refusal(self, status: int) -> Exception:
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            fault = "refused the API key" if self._api_key else "wants an API key"
            return ServerError(f"{self.name} {fault}. Set {KEY_VARIABLE} to the server's.")
        if status >= 500:  # also what a proxy says of a server that is still starting
            return ConnectionError(f"it is full or not ready (HTTP {status})")
        return ServerError(
            f"{self.name} answers HTTP {status}, not as a policy server. Check the address."
        )

    def _connected(self, deadline: float) -> socket.socket:
        addresses = self._addresses(deadline)
        failure = OSError("the name has no address")
        for index, (family, kind, _, _, address) in enumerate(addresses):
            # A dead IPv6 route must leave time for IPv4.
            share_s = seconds_until(deadline) / (len(addresses) - index)
            plain = None
            try:
                plain = socket.socket(family, kind)
                plain.settimeout(share_s)
                plain.connect(address)
                # Dialling a free local port for long enough ends in a call to oneself.
                if plain.getsockname() == plain.getpeername():
                    raise ConnectionRefusedError("Connection refused")
                return plain
            except OSError as error:
                failure = error
                if plain:
                    plain.close()
        raise failure

    def _addresses(self, deadline: float) -> Any:
        """The resolver has no timeout, so it gets a thread; a slow one is never asked twice."""
        if self._lookup is None:
            self._lookup = futures.Future()
            threading.Thread(target=self._look_up, args=[self._lookup], daemon=True).start()
        if not futures.wait([self._lookup], seconds_until(deadline)).done:
            raise TimeoutError
        lookup, self._lookup = self._lookup, None
        return lookup.result()

    def _look_up(self, lookup: "futures.Future[Any]") -> None:
        try:
            lookup.set_result(
                socket.getaddrinfo(self._uri.host, self._uri.port, type=socket.SOCK_STREAM)
            )
        except OSError as error:
            lookup.set_exception(error)

    def _secured(self, plain: socket.socket, deadline: float) -> socket.socket:
        if self._tls is None:
            return plain
        with plain:  # wrapping takes its descriptor
            plain.settimeout(seconds_until(deadline))
            try:
                return self._tls.wrap_socket(plain, server_hostname=self._uri.host)
            except ssl.SSLCertVerificationError as error:
                raise ServerError(
                    f"The certificate of {self.name} is not trusted: "
                    f"{error.verify_message.rstrip('.')}. For an authority of your own, give the "
                    "option ca_file."
                ) from error
            except (ssl.SSLEOFError, ConnectionResetError) as error:
                # So does a tunnel whose far end is still starting.
                raise ConnectionError(
                    "it hangs up on TLS. For `vla-ros serve` without a proxy, write ws://"
                ) from error
            except ssl.SSLError as error:
                raise ServerError(
                    f"{self.name} does not speak TLS ({error.reason}). Is its address ws://?"
                ) from error


def address_of(host: str, port: int, *, secure: bool = False) -> str:
    return f"{'wss' if secure else 'ws'}://{f'[{host}]' if ':' in host else host}:{port}"


def _tls_context(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=Path(ca_file).expanduser() if ca_file else None)
    except OSError as error:
        raise ConfigError(f"The ca_file {ca_file} is not a PEM certificate: {error}") from error
