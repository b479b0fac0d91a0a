"""Works out the Fast DDS settings for one of our processes, from those that the user has.

Fast DDS's shared-memory transport has a lock in each process's port. Whoever publishes to a process
that was frozen or killed with that lock waits for seconds. Its segments are also smaller than an
image. UDP has neither fault, so our processes use it alone wherever that is possible.

For ROS's LOCALHOST range, rmw_fastrtps adds shared memory whatever else is asked for. So the range
is taken out of its hands, and the profile sets what its participant.cpp would have set.
"""

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from vla_ros.errors import ConfigError

RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
LOCALHOST_ONLY = "ROS_LOCALHOST_ONLY"
STATIC_PEERS = "ROS_STATIC_PEERS"
# Set by `isolation.isolated`, in the environment of a simulation or a replay.
ISOLATED = "VLA_ROS_ISOLATED"
# The socket buffer that is asked for. Linux doubles it, so it holds five 1080p frames.
BUFFER_BYTES = 16 << 20
# With less than this, UDP would lose the images that a driver's larger segment could deliver.
IMAGE_BUFFER_BYTES = 2 << 20

_BUILTIN = "FASTDDS_BUILTIN_TRANSPORTS"
_SKIP_FOLDER = "SKIP_DEFAULT_XML_FILE"
_LOOPBACK = "127.0.0.1"
# As in rmw_fastrtps: how many processes of one machine can be found without multicast.
_PEERS_ON_A_HOST = 32
# The network transport in each of Fast DDS's built-in sets that has nothing else but shared memory.
_UDP_OF = {"DEFAULT": "UDPv4", "UDPv4": "UDPv4", "DEFAULTv6": "UDPv6", "UDPv6": "UDPv6"}
# What in a profile can name another machine.
_ROUTES_OUT = {"address", "wan_address", "easy_mode_ip", "RemoteServer", "discoveryServersList"}


@dataclass(frozen=True)
class Needs:
    """What a process asks of the middleware.

    Attributes:
        images: It carries a real camera's frames.
        prompt_replies: No reply may wait for its client. The process sends a refused one again.
    """

    images: bool = True
    prompt_replies: bool = False


@dataclass(frozen=True)
class Settings:
    """A profile, and the environment in which Fast DDS is to read it.

    Attributes:
        profile: The XML, with all of the user's profiles in it.
        variables: To change until the first node is made. None removes one.
        ros_variables: To change only while ROS is initialised.
    """

    profile: str
    variables: Mapping[str, str | None]
    ros_variables: Mapping[str, str | None]


def largest_buffer(direction: str = "r") -> int:
    """Return the largest socket buffer worth asking for, to receive ("r") or to send ("w")."""
    try:
        return min(int(Path(f"/proc/sys/net/core/{direction}mem_max").read_text()), BUFFER_BYTES)
    except OSError:  # some containers hide it, and Fast DDS then finds the limit by trying
        return BUFFER_BYTES if direction == "w" else IMAGE_BUFFER_BYTES - 1


def profile_variable(major: int) -> str:
    """Return the environment variable that names a profile, for this major version of Fast DDS."""
    return f"{_brand(major)}_DEFAULT_PROFILES_FILE"


def settings_for(needs: Needs, environment: Mapping[str, str], major: int) -> Settings | None:
    """Return the settings, or None where the user's own leave no choice of transport.

    Discovery reaches exactly as far as it would without them, or less far in a simulation.

    Args:
        needs: The process's.
        environment: The user's.
        major: Fast DDS's major version.
    """
    humble = environment.get("ROS_DISTRO") == "humble"
    reach = _discovery_range(environment, major)
    if reach == "OFF" or environment.get("ROS2_EASY_MODE"):
        return None
    root = user_profiles(environment, major)
    profiles = _child(root, "profiles")
    participant = _default_participant(profiles)
    rtps = _child(participant, "rtps")
    local = reach == "LOCALHOST"
    builtin = "DEFAULT" if local else _builtin_transports(rtps, environment)
    if builtin != "NONE" and builtin not in _UDP_OF:
        return None

    kinds = {
        _text(each, "transport_id"): _text(each, "type")
        for each in root.iter("transport_descriptor")
    }
    transports = _child(rtps, "userTransports")
    shared = [each for each in transports if kinds.get((each.text or "").strip()) == "SHM"]
    if builtin == "NONE" and len(shared) == len(transports):
        return None
    if not needs.images:
        for each in shared:
            transports.remove(each)
    ours = Element("transport_descriptors")
    if builtin != "NONE":
        if needs.images and builtin.startswith("DEFAULT") and largest_buffer() < IMAGE_BUFFER_BYTES:
            _add_transport(ours, transports, "SHM")
        udp = _add_udp(ours, transports, _UDP_OF[builtin], rtps)
        if local and (humble or environment.get(ISOLATED)):
            _put(udp, "interfaceWhiteList/address", _LOOPBACK)
        if local and not humble:
            _put(udp, "maxInitialPeersRange", _PEERS_ON_A_HOST)
            _without_multicast(_child(rtps, "builtin"), _static_peers(environment, major))
        profiles.insert(0, ours)
    _remove(rtps, "builtinTransports")
    _put(rtps, "useBuiltinTransports", "false")
    if needs.prompt_replies:
        _never_wait_to_reply(profiles)

    # Should Fast DDS reject the profile, it has no transport, and not a default one that goes out.
    variables = {_BUILTIN: "NONE", _SKIP_FOLDER: "1", profile_variable(2): None}
    ours_alone = {RANGE: "SYSTEM_DEFAULT", LOCALHOST_ONLY: None, STATIC_PEERS: None}
    return Settings(ElementTree.tostring(root, "unicode"), variables, ours_alone if local else {})


def user_profiles(environment: Mapping[str, str], major: int) -> Element:
    """Return all that Fast DDS would read in this environment, as one `dds` element."""
    names = [environment.get(profile_variable(each), "") for each in range(2, major + 1)]
    if not environment.get(_SKIP_FOLDER, "").startswith("1"):
        names.append(f"DEFAULT_{_brand(major)}_PROFILES.xml")
    root, profiles = Element("dds"), Element("profiles")
    for path in dict.fromkeys(Path(name).resolve() for name in names if Path(name).is_file()):
        document = _parse(path)
        for section in document if document.tag == "dds" else [document]:
            if section.tag == "profiles":
                profiles.extend(section)
            else:
                root.append(section)
    root.append(profiles)
    return root


def names_other_machines(environment: Mapping[str, str], major: int) -> bool:
    """Whether the user's profiles have a peer, a server or an interface that is not loopback."""
    found = (each for each in user_profiles(environment, major).iter() if each.tag in _ROUTES_OUT)
    return any((each.text or "").strip() not in (_LOOPBACK, "localhost") for each in found)


def _brand(major: int) -> str:
    return "FASTRTPS" if major < 3 else "FASTDDS"


def _discovery_range(environment: Mapping[str, str], major: int) -> str:
    """Read the environment as rcl does, which takes an unknown range for LOCALHOST."""
    if _localhost_only(environment, major):
        return "LOCALHOST"
    if environment.get("ROS_DISTRO") == "humble":
        return "SUBNET"
    reach = environment.get(RANGE) or "SUBNET"
    return reach if reach in ("OFF", "SUBNET", "SYSTEM_DEFAULT") else "LOCALHOST"


def _localhost_only(environment: Mapping[str, str], major: int) -> bool:
    """Kilted, the first with Fast DDS 3, no longer knows this switch."""
    return major < 3 and environment.get(LOCALHOST_ONLY, "").startswith("1")


def _static_peers(environment: Mapping[str, str], major: int) -> list[str]:
    listed = "" if _localhost_only(environment, major) else environment.get(STATIC_PEERS, "")
    addresses = []
    for peer in filter(None, listed.split(";")):
        try:
            addresses.append(socket.gethostbyname(peer))
        except OSError as error:
            raise ConfigError(f"{STATIC_PEERS} has '{peer}', which has no address.") from error
    return [*addresses, _LOOPBACK]


def _builtin_transports(rtps: Element, environment: Mapping[str, str]) -> str:
    """Return the name of the set of transports that Fast DDS would add to a profile's own."""
    if (chosen := rtps.find("builtinTransports")) is not None:
        return "with options" if chosen.attrib else (chosen.text or "").strip()
    if _text(rtps, "useBuiltinTransports").lower() in ("false", "0"):
        return "NONE"
    return environment.get(_BUILTIN) or "DEFAULT"


def _default_participant(profiles: Element) -> Element:
    """The last one that claims to be the default is."""
    if found := profiles.findall("participant[@is_default_profile='true']"):
        return found[-1]
    return SubElement(profiles, "participant", profile_name="vla_ros", is_default_profile="true")


def _add_transport(descriptors: Element, transports: Element, kind: str) -> Element:
    descriptor = SubElement(descriptors, "transport_descriptor")
    _put(descriptor, "transport_id", f"vla_ros_{kind}")
    _put(descriptor, "type", kind)
    SubElement(transports, "transport_id").text = f"vla_ros_{kind}"
    return descriptor


def _add_udp(descriptors: Element, transports: Element, kind: str, rtps: Element) -> Element:
    udp = _add_transport(descriptors, transports, kind)
    _put(udp, "sendBufferSize", _text(rtps, "sendSocketBufferSize") or largest_buffer("w"))
    _put(udp, "receiveBufferSize", _text(rtps, "listenSocketBufferSize") or largest_buffer("r"))
    # Packets for a machine that has left the network would fill the socket, and hold up the rest.
    _put(udp, "non_blocking_send", "true")
    return udp


def _without_multicast(builtin: Element, peers: list[str]) -> None:
    _remove(builtin, "metatrafficMulticastLocatorList")
    # An empty locator stands for the default one, and keeps Fast DDS from adding multicast.
    SubElement(_child(builtin, "metatrafficUnicastLocatorList"), "locator")
    for peer in peers:
        _put(SubElement(_child(builtin, "initialPeersList"), "locator"), "udpv4/address", peer)


def _never_wait_to_reply(profiles: Element) -> None:
    """rmw_fastrtps waits this long, by default 100 ms, for a client that it has not yet matched."""
    theirs = (
        profiles.find(f"{tag}[@profile_name='service']") for tag in ("data_writer", "publisher")
    )
    writer = next((each for each in theirs if each is not None), None)
    if writer is None:
        writer = SubElement(profiles, "data_writer", profile_name="service")
        _put(writer, "qos/reliability/kind", "RELIABLE")
        _put(writer, "historyMemoryPolicy", "PREALLOCATED_WITH_REALLOC")
    _put(writer, "qos/reliability/max_blocking_time/sec", 0)
    _put(writer, "qos/reliability/max_blocking_time/nanosec", 1_000_000)


def _parse(path: Path) -> Element:
    """Read a profile, as leniently as Fast DDS does, and without XML namespaces."""
    try:
        text = re.sub(rb"<!--.*?-->", b"", path.read_bytes(), flags=re.DOTALL)
        document = ElementTree.fromstring(text.strip())
    except (OSError, ElementTree.ParseError) as error:
        raise ConfigError(f"The Fast DDS profile {path} cannot be read: {error}.") from error
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key: value for key, value in element.items() if "}" not in key}
    return document


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return SubElement(parent, tag) if found is None else found


def _put(parent: Element, path: str, value: str | int) -> None:
    for tag in path.split("/"):
        parent = _child(parent, tag)
    parent.text = str(value)


def _text(parent: Element, tag: str) -> str:
    return (parent.findtext(tag) or "").strip()


def _remove(parent: Element, tag: str) -> None:
    for each in parent.findall(tag):
        parent.remove(each)
