"""The server that `server_python` starts. It lives for as long as its standard input is open."""

import os
import signal
import sys
import threading

from vla_ros.errors import VlaRosError
from vla_ros.policies.loading import load_policy
from vla_ros.policies.remote.server import Server, warm_for_serving
from vla_ros.schema import Schema

_MAX_MESSAGE_BYTES = (1 << 31) - 1


class Order(Schema):
    """One line on standard input."""

    policy: str
    checkpoint: str
    preset: str
    options: dict[str, str | int | float]
    device: str
    api_key: str


class Receipt(Schema):
    """One line on standard output: where the policy is served, or why it is not."""

    address: str = ""
    error: str = ""


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    # A terminal's Ctrl-C is for the parent, which may have an arm to stop first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as receipts:
        os.dup2(2, 1)  # libraries print
        order = Order.model_validate_json(sys.stdin.buffer.readline())
        threading.Thread(target=_end_with_the_parent, daemon=True).start()
        try:
            policy = load_policy(
                order.policy,
                order.checkpoint,
                device=order.device,
                preset=order.preset,
                options=order.options,
            )
            warm_for_serving(policy)  # requests alone would not build a back end's fast path
        except VlaRosError as error:
            print(Receipt(error=str(error)).model_dump_json(), file=receipts, flush=True)
            os._exit(2)
        server = Server(policy, port=0, api_key=order.api_key, max_message_bytes=_MAX_MESSAGE_BYTES)
        print(Receipt(address=server.address).model_dump_json(), file=receipts)
    server.serve_forever()
