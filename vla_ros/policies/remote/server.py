"""Offers a policy in openpi's protocol. Each client has a thread, which also runs the model."""

import logging
import math
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import numpy as np
from websockets.frames import CloseCode
from websockets.http11 import Request
from websockets.server import ServerProtocol

from vla_ros.errors import InputError
from vla_ros.policies.policy import Policy, state_width
from vla_ros.policies.remote.access import answer, bound_socket
from vla_ros.policies.remote.api_key import checked_key
from vla_ros.policies.remote.codec import decode, encode, finite
from vla_ros.policies.remote.connect import address_of
from vla_ros.policies.remote.link import SILENT, Link, Received
from vla_ros.policies.remote.metadata import describe
from vla_ros.policies.remote.requests import read_request
from vla_ros.policies.remote.sharing import Places, Turns

_log = logging.getLogger(__name__)
_MAX_STRANGERS = 64
_HANDSHAKE_S = 5.0
_SEND_S = 10.0
_LINGER_S = 1.0
_TICK_S = 0.25
_JOIN_S = 5.0


class Server:
    """Listens from construction, so warm the policy first. It keeps nothing between requests.

    Args:
        port: 0 picks a free one; see `port`.
        api_key: Required unless `host` is loopback.
        idle_s: When the server is full, a client that has asked nothing for this long makes room.
    """

    def __init__(
        self,
        policy: Policy,
        host: str = "127.0.0.1",
        port: int = 8000,
        api_key: str | None = None,
        *,
        max_clients: int = 16,
        max_message_bytes: int = 64 << 20,
        idle_s: float = 10.0,
    ) -> None:
        self._policy, self._api_key = policy, checked_key(api_key)
        self._max_bytes = max_message_bytes
        # Connections that have not been admitted have places of their own, and cannot fill these.
        self._clients, self._strangers = Places(max_clients, idle_s), Places(_MAX_STRANGERS, 0)
        self._turns, self._stopping = Turns(), threading.Event()
        self._listener = bound_socket(host, port, self._api_key)
        self._listener.settimeout(_TICK_S)
        self._listener.listen()
        self.port: int = self._listener.getsockname()[1]
        self.address = address_of(self._listener.getsockname()[0], self.port)

    def serve_forever(self) -> None:
        """Return after `shutdown`, once an inference in progress has had a few seconds to end."""
        threads: list[threading.Thread] = []
        try:
            while not self._stopping.is_set():
                self._clients.poll()
                try:
                    thread = self._accept()
                except TimeoutError:
                    continue
                except (OSError, RuntimeError):  # shut down, or out of descriptors or threads
                    self._stopping.wait(_TICK_S)
                    continue
                threads = [*filter(threading.Thread.is_alive, threads), thread]
        finally:
            self.shutdown()
            deadline = time.monotonic() + _JOIN_S
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def shutdown(self) -> None:
        """From any thread: free the port and drop every client."""
        self._stopping.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._strangers.interrupt()
        self._clients.interrupt()

    def _accept(self) -> threading.Thread:
        connected, peer = self._listener.accept()
        protocol = ServerProtocol(max_size=self._max_bytes, logger=SILENT)
        link = Link(connected, protocol, self._max_bytes)
        self._strangers.take(link)
        arguments = (link, protocol, f"{peer[0]}:{peer[1]}")
        thread = threading.Thread(target=self._attend, args=arguments, name="client", daemon=True)
        thread.start()
        return thread

    def _attend(self, link: Link, protocol: ServerProtocol, peer: str) -> None:
        code = CloseCode.GOING_AWAY
        try:
            if self._admit(link, protocol, peer):
                _log.info("%s connected.", peer)
                complaint = self._converse(link)
                _log.warning("%s: %s", peer, complaint)
                code = CloseCode.INTERNAL_ERROR
                link.send(complaint, time.monotonic() + _SEND_S)
        except OSError as error:
            _log.info("%s left: %s.", peer, str(error) or "timed out")
        finally:
            self._clients.leave(link)
            self._strangers.leave(link)
            self._strangers.take(link)
            link.close(code, 0 if self._stopping.is_set() else _LINGER_S)
            self._strangers.leave(link)

    def _admit(self, link: Link, protocol: ServerProtocol, peer: str) -> bool:
        deadline = time.monotonic() + _HANDSHAKE_S
        request = link.opening(deadline)
        assert isinstance(request, Request)
        if protocol.eof_sent:  # what followed the request was no websocket frame
            return False
        response = answer(protocol, request, self._api_key)
        if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS and not self._clients.take(link):
            response = protocol.reject(HTTPStatus.SERVICE_UNAVAILABLE, "The server is full.\n")
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            _log.warning("%s was refused: %s.", peer, response.reason_phrase)
        protocol.send_response(response)
        link.flush(deadline)
        self._strangers.leave(link)
        return link.open and not self._stopping.is_set()

    def _converse(self, link: Link) -> str:
        """Answer requests until one fails, and return what its client may be told."""
        link.send(encode(describe(self._policy.contract)), time.monotonic() + _SEND_S)
        previous: dict[str, float] = {}
        while True:
            data = link.receive(math.inf)
            started = time.perf_counter()
            self._clients.mark(link, busy=True)
            try:
                reply = self._infer(link, data)
            except InputError as error:
                return f"Bad request: {str(error).rstrip('.')}."
            except Exception as error:  # its words may hold paths, so they stay here
                _log.exception("The model failed.")
                return f"The model failed with {type(error).__name__}; see the server's log."
            finally:
                self._clients.mark(link, busy=False)
            if reply is None:
                raise ConnectionError("its request was dropped")
            reply["server_timing"] = {"infer_ms": _ms_since(started), **previous}
            link.send(encode(reply), time.monotonic() + _SEND_S)
            previous = {"prev_total_ms": _ms_since(started)}

    def _infer(self, link: Link, data: Received) -> dict[str, Any] | None:
        if isinstance(data, str):
            raise InputError("it is text; send a binary msgpack map")
        observation = read_request(decode(data), self._policy.contract, self._max_bytes)
        with self._turns:
            self._clients.poll(link)
            if not link.open or self._stopping.is_set():
                return None
            started = time.perf_counter()
            # A copy: the back end may reuse its array for the next client.
            actions = np.array(self._policy.predict(observation), dtype=np.float64)
        if not finite(actions):
            raise FloatingPointError("the model's actions hold NaN or infinity")
        return {"actions": actions, "policy_timing": {"infer_ms": _ms_since(started)}}


def warm_for_serving(policy: Policy) -> None:
    """The default warm-up needs a state, whose width a contract may leave to each robot."""
    if state_width(policy.contract) or type(policy).warm_up is not Policy.warm_up:
        policy.warm_up()


def _ms_since(started: float) -> float:
    return 1e3 * (time.perf_counter() - started)
