"""`vla-ros serve`."""

import logging
from contextlib import closing, suppress
from typing import Annotated

from typer import Option

from vla_ros.cli import options
from vla_ros.launching.description import given
from vla_ros.parameter_file import DEFAULT_CONFIG


def serve(
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    api_key: Annotated[
        str | None,
        Option(
            envvar="VLA_ROS_API_KEY",
            metavar="KEY",
            help="What clients must send. Prefer the variable, because `ps` shows arguments.",
        ),
    ] = None,
    tls_cert: Annotated[
        str | None, Option(metavar="FILE", help="Serve wss://, with this PEM certificate.")
    ] = None,
    tls_key: Annotated[
        str | None, Option(metavar="FILE", help="The certificate's private key, as PEM.")
    ] = None,
    max_clients: Annotated[
        int, Option(min=1, max=512, metavar="N", help="The most connections at a time.")
    ] = 16,
    max_message_mb: Annotated[
        int, Option(min=1, max=2047, metavar="MB", help="The largest request.")
    ] = 64,
    config: Annotated[
        str | None,
        Option(metavar="FILE", help="A robot's config: serve its policy, for its joints only."),
    ] = None,
    policy: options.PolicyKind = None,
    checkpoint: options.Checkpoint = None,
    preset: options.Preset = None,
    option: options.PolicyOptions = None,
    device: options.Device = None,
) -> None:
    """Serve a policy to robots over the network.

    It speaks openpi's websocket protocol, and needs no ROS.
    """
    from vla_ros.config import load_config
    from vla_ros.policies.loading import load_configured
    from vla_ros.policies.remote.access import bound_socket, server_tls
    from vla_ros.policies.remote.allocator import keep_freed_memory
    from vla_ros.policies.remote.api_key import checked_key
    from vla_ros.policies.remote.server import Server, warm_for_serving

    overrides = options.policy_overrides(policy, checkpoint, preset, option, device)
    settings = load_config(config or DEFAULT_CONFIG, given(overrides))
    # These two fail before minutes of loading.
    bound_socket(host, port, checked_key(api_key)).close()
    server_tls(tls_cert, tls_key)
    keep_freed_memory()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger(Server.__module__).setLevel(logging.INFO)

    with suppress(KeyboardInterrupt):
        model = load_configured(settings)
        if config:
            model.contract = settings.bind(model.contract)
        warm_for_serving(model)
        server = Server(
            model,
            host,
            port,
            api_key,
            tls_cert=tls_cert,
            tls_key=tls_key,
            max_clients=max_clients,
            max_message_bytes=max_message_mb << 20,
        )
        print(f"Serving {settings.policy} on {server.address}", flush=True)
        with closing(model):
            server.serve_forever()
