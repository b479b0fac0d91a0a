"""A loopback round trip with two 224 px images: our client and server beside openpi's.

python benchmarks/round_trip.py OPENPI_CHECKOUT [--calls N] [--gap-ms MS]

Each server has a process of its own, and a model that only returns a stored chunk. The four pairs
of client and server take turns, in a shuffled order, so that all meet the same machine. Every
process, openpi's too, has the allocator settings of the nodes and of `vla-ros serve`.
"""

import argparse
import multiprocessing
import random
import runpy
import socket
import time
from pathlib import Path

import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from vla_ros import Observation, Policy, load_policy
from vla_ros.policies.remote.allocator import keep_freed_memory
from vla_ros.policies.remote.layouts import OPENPI_PRESETS
from vla_ros.policies.remote.server import Server

LIBERO = OPENPI_PRESETS["libero"]
CHUNK = np.random.default_rng(0).uniform(-1, 1, (5, 7))
WARM_UP_CALLS = 100


class Stored(Policy):
    contract = LIBERO.contract

    def predict(self, observation):
        return CHUNK

    def infer(self, request):
        return {"actions": CHUNK, "policy_timing": {"infer_ms": 0.0}}


def serve_ours(port):
    keep_freed_memory()
    Server(Stored(), "127.0.0.1", port).serve_forever()


def serve_openpi(port, checkout):
    keep_freed_memory()
    source = runpy.run_path(str(checkout / "src/openpi/serving/websocket_policy_server.py"))
    source["WebsocketPolicyServer"](Stored(), "127.0.0.1", port).serve_forever()


def start(serve, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    context = multiprocessing.get_context("spawn")
    context.Process(target=serve, args=(port, *arguments), daemon=True).start()
    return port


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--gap-ms", type=float, default=0, help="A pause before each call.")
    arguments = parser.parse_args()
    keep_freed_memory()

    rng = np.random.default_rng(1)
    images = {name: rng.integers(0, 256, (1, 224, 224, 3), np.uint8) for name in ("scene", "wrist")}
    observation = Observation(0, "pick it up", images, rng.random((1, 8)), np.ones(1, bool))
    request = LIBERO.layout.request(observation, images)

    ports = {"ours": start(serve_ours), "openpi": start(serve_openpi, arguments.checkout)}
    pairs = {}
    for server, port in ports.items():
        preset = "libero" if server == "openpi" else ""
        ours = load_policy("remote", f"ws://127.0.0.1:{port}", preset=preset)
        theirs = WebsocketClientPolicy("127.0.0.1", port)
        pairs["ours", server] = lambda client=ours: client.predict(observation)
        pairs["openpi", server] = lambda client=theirs: client.infer(request)["actions"]

    times_ms, order = {pair: [] for pair in pairs}, random.Random(0)
    for _ in range(WARM_UP_CALLS + arguments.calls):
        for pair in order.sample(list(pairs), len(pairs)):
            if arguments.gap_ms:
                time.sleep(arguments.gap_ms / 1e3)
            started = time.perf_counter()
            actions = pairs[pair]()
            times_ms[pair].append(1e3 * (time.perf_counter() - started))
            assert np.array_equal(actions, CHUNK)

    print("| Client | Server | Median, ms | Mean | 99th percentile |\n|---|---|---|---|---|")
    for (client, server), times in times_ms.items():
        kept = times[WARM_UP_CALLS:]
        figures = (np.median(kept), np.mean(kept), np.percentile(kept, 99))
        print(f"| {client} | {server} | {' | '.join(f'{ms:.2f}' for ms in figures)} |")


if __name__ == "__main__":
    main()
