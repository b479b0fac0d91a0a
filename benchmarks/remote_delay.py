"""`vla-ros demo` through `vla-ros serve`, over a loopback link with added delay and jitter.

python benchmarks/remote_delay.py [--episodes 100] [--delay-ms 200] [--jitter-ms 100]
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import time

import trials

from vla_ros.launching.description import node_environment

_LAYOUTS_SEED = 1000


async def relay(reader, writer, delay_s, jitter_s):
    """Pass each piece on after the delay and a uniform share of the jitter, in order."""
    pieces = asyncio.Queue()

    async def deliver():
        while (piece := await pieces.get())[1]:
            await asyncio.sleep(piece[0] - time.monotonic())
            writer.write(piece[1])
        writer.close()

    delivery, data = asyncio.create_task(deliver()), True
    while data:
        data = await reader.read(1 << 22)
        pieces.put_nowait((time.monotonic() + delay_s + random.uniform(0, jitter_s), data))
    await delivery


async def demo(server_port, arguments):
    each_way = (arguments.delay_ms / 2000, arguments.jitter_ms / 2000)

    async def connect(from_robot, to_robot):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server_port)
        ways = (relay(from_robot, to_server, *each_way), relay(from_server, to_robot, *each_way))
        await asyncio.gather(*ways, return_exceptions=True)

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as link:
        address = f"ws://127.0.0.1:{link.sockets[0].getsockname()[1]}"
        flags = ("--policy", "remote", "--checkpoint", address, "--seed", _LAYOUTS_SEED)
        flags += ("--episodes", arguments.episodes, "--no-video")
        return json.loads(await asyncio.to_thread(trials.vla_ros, "demo", *flags))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--delay-ms", type=float, default=200, help="for the round trip")
    parser.add_argument("--jitter-ms", type=float, default=100, help="at most, on top of that")
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "vla_ros.cli", "serve", "--checkpoint", "pick", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=node_environment()) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            figures = asyncio.run(demo(port, arguments))
        finally:
            server.terminate()
    print(trials.share(figures["successes"], figures["episodes"]), figures)


if __name__ == "__main__":
    main()
