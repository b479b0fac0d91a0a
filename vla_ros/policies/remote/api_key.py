"""The API key, as openpi's client sends it. No message ever shows one."""

import hashlib
import hmac

from vla_ros.errors import ConfigError

KEY_VARIABLE = "VLA_ROS_API_KEY"
NO_KEY_CURE = f"Set {KEY_VARIABLE} to the same key for the server and for each client."
# Keeps the header well within what HTTP servers and proxies accept.
_MAX_LENGTH = 1024


def checked_key(key: str | None) -> str:
    """Return the key without the line end that a file gave it; empty for none."""
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable() and len(key) <= _MAX_LENGTH):
        raise ConfigError(f"An API key is up to {_MAX_LENGTH} printable ASCII characters.")
    return key


def authorization(key: str) -> str:
    return f"Api-Key {key}"


def authorizes(header: str, key: str) -> bool:
    """Compare digests, so that the time taken tells neither the key nor its length."""
    given, wanted = (
        hashlib.sha256(text.encode(errors="replace")).digest()
        for text in (header, authorization(key))
    )
    return hmac.compare_digest(given, wanted)
