"""The sandbox's network: one bridge for the nodes and their pods, and no route beyond it."""

import os
import re
import socket
from pathlib import Path

from tests.lab.control_plane import SERVICE_RANGE
from tests.lab.node import programs
from tests.lab.process import run

NODES = NODE_NAME, SECOND_NODE = "node", "node2"
NODE_ADDRESS, POD_RANGE = "10.244.0.1", "10.244.0.0/24"
BRIDGE = "pods"
_ADDRESSES_EACH = 120


def cni_config(node):
    """The nodes share the bridge and its address, so each hands out its own part of the range."""
    first = 2 + NODES.index(node) * _ADDRESSES_EACH
    own = {"rangeStart": f"10.244.0.{first}", "rangeEnd": f"10.244.0.{first + _ADDRESSES_EACH - 1}"}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": True, "hairpinMode": True}
    bridge["ipam"] = {"type": "host-local", "subnet": POD_RANGE} | own
    return {"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]}


def create():
    socket.sethostname(NODE_NAME)
    for command in (
        "ip link set lo up",
        # Without an address of its own, it takes that of a port, and changes it as pods come.
        f"ip link add {BRIDGE} address 02:00:00:00:00:01 up type bridge",
        f"ip address add {NODE_ADDRESS}/24 dev {BRIDGE}",
        # A bridge with no port that is up has no carrier, and the first pod is yet to come.
        f"ip link add port up master {BRIDGE} type veth peer name plug",
        "ip link set plug up",
        f"ip route add {SERVICE_RANGE} dev {BRIDGE}",
        f"iptables -t raw -A PREROUTING -d {POD_RANGE},{SERVICE_RANGE} -j RETURN",
        f"iptables -t raw -A PREROUTING -i {BRIDGE} -j DROP",
    ):
        _do(command)
    for setting in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):  # this namespace's own
        Path("/proc/sys/net", setting).write_text("1")
    resolver = Path("/etc/resolv.conf")
    resolver.unlink(missing_ok=True)
    resolver.write_text(f"nameserver {NODE_ADDRESS}\n")


def packets_from_pods():
    """How many went to the node's own ranges, and how many tried to leave them."""
    rules = re.findall(r"\[(\d+):\d+\] -A .* -j (\w+)", _do("iptables-save -c -t raw"))
    return [sum(int(n) for n, verdict in rules if verdict == kind) for kind in ("RETURN", "DROP")]


def _do(command):
    return run(*command.split(), env=os.environ | programs.environment()).stdout
