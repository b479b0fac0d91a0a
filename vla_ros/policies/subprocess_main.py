"""The program that runs in `server_python`: it loads a policy and serves it on loopback.

It lives for as long as its standard input is open. `remote/subprocess_server.py` starts it.
"""

import os
import signal
import sys
import threading

from vla_ros.errors import VlaRosError
from vla_ros.policies.loading import load_policy
from vla_ros.policies.remote.allocator import keep_freed_memory
from vla_ros.policies.remote.server import Server, warm_for_serving
from vla_ros.policies.remote.subprocess_messages import StartReply, StartRequest

# In effect no limit: the only client is the process that started this one.
_MAX_MESSAGE_BYTES = (1 << 31) - 1


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    # A terminal's Ctrl-C is for the parent, which may have an arm to stop first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as replies:
        os.dup2(2, 1)  # what libraries print must not mix with the reply
        request = StartRequest.model_validate_json(sys.stdin.buffer.readline())
        threading.Thread(target=_end_with_the_parent, daemon=True).start()
        try:
            policy = load_policy(
                request.policy,
                request.checkpoint,
                device=request.device,
                preset=request.preset,
                options=request.options,
            )
            warm_for_serving(policy)  # requests alone would not build a back end's fast path
        except VlaRosError as error:
            print(StartReply(error=str(error)).model_dump_json(), file=replies, flush=True)
            os._exit(2)
        server = Server(
            policy, port=0, api_key=request.api_key, max_message_bytes=_MAX_MESSAGE_BYTES
        )
        print(StartReply(address=server.address).model_dump_json(), file=replies)
    server.serve_forever()
