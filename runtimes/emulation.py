"""A fabric emulated on this machine: Linux network namespaces, joined by rate-limited links.

Each node is a namespace, and each cable a veth pair with a token bucket on each end. Rates are
scaled down until the links, and not the processors, are the limit. Delay is not emulated.

All of it lies inside one user namespace of its own, so it needs no root and touches nothing
outside. It goes when the last process in it ends, and those end when this one does.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address
from itertools import chain, pairwise, permutations, takewhile
from pathlib import Path

from tightcut.instances.collective.native_routes import NativeRoutes, Route
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, option, quoted
from tightcut.runtimes.processes import Network

Routes = dict[tuple[int, int], Route]  # By the nodes at its two ends.

MAX_NODES = 256
LEAST_RATE = 20e3  # Bytes a second. On a slower link TCP takes a queue for a loss.

_MTU = 9000  # Headers then take under 1% of a link.
_BURST_SECONDS = 0.005  # What a bucket may save up, to make good a late timer.
_QUEUE_BYTES = 1 << 30  # More than TCP can have under way, so nothing is dropped.
_INTERFACE = "rank"
_MAC = "02:00:00:00:00:01"  # Of every interface. Each cable has two ends, so nobody need ask.
# The fabrics that we stand in for lose nothing, and have no slow start. So TCP is told not to send
# again what is only queued, nor to wait for acknowledgements, which queue behind the other's data.
_LOSSLESS = "rto_min 30s initcwnd 1000 initrwnd 1000"
_SETTINGS = {
    "ip_forward": "1",
    "conf/all/rp_filter": "0",  # The way back may differ from the way there.
    "conf/default/rp_filter": "0",
    "tcp_congestion_control": "reno",  # Others probe for a rate, and leave the link idle for it.
    "tcp_early_retrans": "0",
    "tcp_rmem": "4096 16777216 16777216",
    "tcp_slow_start_after_idle": "0",
}


def fixed_routes(topology: Topology, traffic: Mapping[Route, float]) -> Routes:
    """One route for each pair of ranks: a native one, or else the shortest through other ranks.

    Of several native routes, that with the most `traffic` is taken, so that all are used.
    """
    native, relayed = NativeRoutes(topology), NativeRoutes(topology, relays=True)
    routes: Routes = {}
    for pair in permutations(topology.ranks, 2):
        if (route := native.route(*pair) or relayed.route(*pair)) is None:
            a, b = (quoted(topology.names[node]) for node in pair)
            raise InputError(f"{a} cannot reach {b}, and TCP needs a way in both directions")
        routes[pair] = route
    for route in sorted(traffic, key=traffic.__getitem__):
        if (route[0], route[-1]) in routes and native.is_native(route):
            routes[route[0], route[-1]] = route
    return routes


def _address(node: int) -> str:
    return str(IPv4Address("10.0.0.1") + node)


def setup_script(topology: Topology, routes: Routes, scale: float) -> str:
    """The shell commands that build the fabric. They hold numbers only, and none of its names."""
    nodes = range(len(topology.nodes))
    cables = sorted({(min(link[:2]), max(link[:2])) for link in topology.links})
    ip: dict[int, list[str]] = {node: ["link set lo up"] for node in nodes}
    tc: dict[int, list[str]] = {node: [] for node in nodes}
    for node in topology.ranks:  # Libraries take their address from an interface.
        ip[node] += [f"link add name {_INTERFACE} type veth peer name unused", "link set unused up"]
        ip[node] += [f"addr add {_address(node)}/32 dev {_INTERFACE}", f"link set {_INTERFACE} up"]
    for a, b in cables:
        for node, peer in (a, b), (b, a):
            ip[node].append(f"link set to{peer} address {_MAC} mtu {_MTU} arp off up")
    for link in topology.links:
        rate = float(link.bandwidth) * 1e9 * scale
        burst = round(_MTU + 1000 + rate * _BURST_SECONDS)
        tc[link.source].append(
            f"qdisc add dev to{link.target} root tbf rate {round(8 * rate)}bit "
            f"burst {burst} limit {_QUEUE_BYTES}"
        )
    sources_through = defaultdict(set)
    for (source, target), route in routes.items():
        for node, onward in pairwise(route):
            table = "main" if node == source else 1000 + source
            ip[node].append(
                f"route add {_address(target)} dev to{onward} table {table} {_LOSSLESS}"
            )
            sources_through[node].add(source)
    for node, sources in sources_through.items():
        ip[node] += [f"rule add from {_address(s)} lookup {1000 + s}" for s in sources - {node}]

    settings = " && ".join(f"echo {v} >/proc/sys/net/ipv4/{k}" for k, v in _SETTINGS.items())
    lines = ["set -e", "mount -n -t tmpfs none /run", "ip link set lo up"]
    lines += _batch("ip", [f"netns add n{node}" for node in nodes])
    lines += [f"ip netns exec n{node} sh -c {shlex.quote(settings)}" for node in nodes]
    pairs = [f"link add to{b} netns n{a} type veth peer to{a} netns n{b}" for a, b in cables]
    lines += _batch("ip", pairs)
    for node in nodes:
        lines += _batch(f"ip -n n{node}", ip[node]) + _batch(f"tc -n n{node}", tc[node])
    return "\n".join([*lines, ""])


def _batch(program: str, commands: list[str]) -> list[str]:
    return [f"{program} -batch - <<END", *commands, "END"]


def check_possible(topology: Topology, scale: float) -> None:
    if len(topology.nodes) > MAX_NODES:
        raise InputError(
            f"{len(topology.nodes):,} nodes are over the {MAX_NODES} that are emulated"
        )
    slowest = float(min(link.bandwidth for link in topology.links)) * 1e9
    if slowest * scale < LEAST_RATE * 0.999:
        raise InputError(
            f"the slowest link would carry {slowest * scale:.3g} bytes a second, too few for TCP; "
            f"raise {option('scale')} to {LEAST_RATE / slowest:.2g} or more"
        )
    if sys.platform != "linux":
        raise InputError("a fabric can be emulated on Linux only")
    for program in ("unshare", "nsenter", "mount", "ip", "tc"):
        if not shutil.which(program, path=_path()):
            raise InputError(f"emulation needs `{program}`; install util-linux and iproute2")


def _path() -> str:
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


@contextmanager
def emulated(topology: Topology, routes: Routes, scale: float) -> Iterator[Network]:
    """Build the fabric with its rates times `scale`, and say how processes enter it."""
    check_possible(topology, scale)
    # The shell holds the namespaces for as long as its input is open.
    with subprocess.Popen(
        ["unshare", "-Urnm", "sh"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PATH": _path(), "LC_ALL": "C"},
        text=True,
        bufsize=1,
    ) as shell:
        assert shell.stdin
        assert shell.stdout
        with suppress(BrokenPipeError):  # It has failed, and says why below.
            os.write(
                shell.stdin.fileno(), f"{setup_script(topology, routes, scale)}echo\n".encode()
            )
        said = list(takewhile("\n".__ne__, chain(shell.stdout, [""])))
        if said[-1:] == [""]:
            cause = said[0].strip() or "no reason was given"
            raise InputError(
                f"this system cannot emulate a fabric ({cause}). It must allow user namespaces, "
                "which many containers and Ubuntu's AppArmor do not, and have veth, tbf and "
                "policy routing"
            )
        enter = ["nsenter", "-t", str(shell.pid), "-U", "-m", "-n", "--preserve-credentials"]
        yield Network(
            [*enter, f"-w{Path.cwd()}"],
            [f"n{node}" for node in topology.ranks],
            _INTERFACE,
            {"PATH": _path()},
        )
