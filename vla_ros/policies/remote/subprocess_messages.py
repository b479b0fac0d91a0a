"""What a process and the server that it starts for `server_python` say to each other first."""

from vla_ros.schema import Schema


class StartRequest(Schema):
    """One line on the server's standard input: what to load, and the key to serve it with."""

    policy: str
    checkpoint: str
    preset: str
    options: dict[str, str | int | float]
    device: str
    api_key: str


class StartReply(Schema):
    """One line on its standard output: where the policy is served, or why it is not."""

    address: str = ""
    error: str = ""
