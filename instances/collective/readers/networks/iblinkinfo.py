"""An InfiniBand network from `iblinkinfo`, in blocks or with a line for each link (-l).

Nodes are told apart by their LID, since most lines give no GUID.
"""

import re
from collections import defaultdict

from tightcut.instances.collective.hardware.network import Network, Nics
from tightcut.instances.collective.readers.networks.ibnetdiscover import Listing, Node, network_of
from tightcut.instances.errors import InputError, located, quoted, some

_HEADER = re.compile(r"(CA|Switch):? +(?:0x[0-9a-f]+)? *(.*?):?$", re.IGNORECASE)
_END = r"(\d{1,5}) +(\d{1,4}) *\[[^]]{0,9}\]"
_LINK = re.compile(
    rf'(?:0x[0-9a-f]+ +)?(?:"(.*?)" +)?{_END} *==\((.*?)\)==> *(?:0x[0-9a-f]+ +)?{_END} *"(.*)"',
    re.IGNORECASE,
)
_SPEED = re.compile(r"(\d+)X +(\d+)[.,]?\d* *Gbps( *\(FDR10\))?", re.IGNORECASE)
# The signalling rate of a lane in whole Gb/s, as iblinkinfo prints it.
_GENERATIONS = {
    2: "SDR",
    5: "DDR",
    10: "QDR",
    14: "FDR",
    25: "EDR",
    53: "HDR",
    106: "NDR",
    212: "XDR",
}


def looks_like_iblinkinfo(text: str) -> bool:
    return bool(re.search(r"\] *==\(.{0,80}\)==>", text))


def read_iblinkinfo(text: str, nics: Nics) -> Network:
    listing, block, inactive = Listing(), Node(False, None), []
    ports: dict[str, set[int]] = defaultdict(set)
    for number, raw in enumerate(re.sub("[\u201c\u201d]", '"', text).splitlines(), start=1):
        line = " ".join(raw[:1000].lstrip("> \t").split())
        if "==(" not in line:
            if header := _HEADER.match(line):
                block = Node(header[1].lower() == "switch", header[2])
            continue
        if re.search(r"\bDown/", line, re.IGNORECASE):
            continue
        with located(f"line {number}"):
            if not (link := _LINK.match(line)):
                raise InputError(f"{quoted(line)} is damaged or cut off; save the output again")
            own, near_lid, near_port, state, far_lid, far_port, other = link.groups()
            if "active" not in state.lower():
                inactive.append(number)
                continue
            near, far = (f"lid {near_lid}", int(near_port)), (f"lid {far_lid}", int(far_port))
            listing.nodes[near[0]] = block if own is None else Node(False, own.strip())
            listing.nodes.setdefault(far[0], Node(False, other.strip()))
            listing.add_cable(near, far, _rate_text(state))
            for node, port in (near, far):
                ports[node].add(port)
    for node, used in ports.items():  # Each port of an adapter has a LID of its own.
        if len(used) > 1 or max(used) > 2:
            listing.nodes[node] = Node(True, listing.nodes[node].description)
    network = network_of(listing, nics)
    if inactive:
        network.assumptions.append(f"links that are not active (lines {some(inactive)}) are idle")
    return network


def _rate_text(state: str) -> str:
    """As ibnetdiscover would write it."""
    speed = _SPEED.search(state)
    generation = speed and ("FDR10" if speed[3] else _GENERATIONS.get(int(speed[2])))
    return f"{speed[1]}x{generation}" if speed and generation else ""
