"""A network from Slurm's topology.yaml, which says what topology.conf does, for several at once."""

import re
from typing import Any

from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.hardware.network import Network, Nics
from tightcut.instances.collective.readers.networks.slurm import Listing, Switch, network_of
from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.exact import whole
from tightcut.instances.markup import parse_yaml


def looks_like_slurm_yaml(text: str) -> bool:
    return bool(re.search(r"^[ \t]*-[ \t]+[\"']?topology[\"']?[ \t]*:", text, re.I | re.M))


def read_slurm_yaml(text: str, nics: Nics, hints: Hints) -> Network:
    """The cluster's default topology, or else the first that has switches or blocks."""
    listed = [_fields(entry) for entry in _items(parse_yaml(text))]
    usable = [entry for entry in listed if entry.keys() & {"tree", "block"}]
    if not usable:
        raise InputError("no topology has a tree or blocks; for a flat one, use switch:N")
    is_default = (
        _text(entry.get("cluster_default")).lower() in ("true", "yes") for entry in usable
    )
    chosen = next((one for one, flag in zip(usable, is_default, strict=True) if flag), usable[0])
    is_block = "tree" not in chosen
    form = _fields(chosen["block" if is_block else "tree"])
    listing = Listing()
    for entry in _items(form.get("blocks" if is_block else "switches")):
        fields, line = _fields(entry), entry.start_mark.line + 1
        with located(f"line {line}"):
            if not (name := _text(fields.get("block" if is_block else "switch"))):
                raise InputError(f"the entry has no {'block' if is_block else 'switch'}")
            below = _text(fields.get("nodes")), _text(fields.get("children"))
            listing.add(name, Switch(line, is_block=is_block), *below)
    sizes = _items(form.get("block_sizes"))
    listing.block_sizes = [whole(_text(size), "a block size", 1, 10**9) for size in sizes]
    network = network_of(listing, nics, hints)
    if len(listed) > 1:
        name = quoted(_text(chosen.get("topology")))
        network.assumptions.append(f"the topology is {name} (mark another as cluster_default)")
    return network


def _items(node: Any) -> list[Any]:
    if node is not None and node.id != "sequence":
        raise InputError(f"line {node.start_mark.line + 1}: expected a list, with dashes")
    return [] if node is None else list(node.value)


def _fields(node: Any) -> dict[str, Any]:
    if node.id != "mapping":
        raise InputError(f"line {node.start_mark.line + 1}: expected keys and values")
    fields = {_text(key).lower(): value for key, value in node.value}
    if len(fields) < len(node.value):
        raise InputError(f"line {node.start_mark.line + 1}: a key stands twice; is a dash missing?")
    return fields


def _text(node: Any) -> str:
    """A list of names counts as those names with commas between them."""
    parts = [] if node is None else node.value if node.id == "sequence" else [node]
    if any(part.id != "scalar" for part in parts):
        raise InputError(f"line {node.start_mark.line + 1}: expected a name or a list of names")
    return ",".join(part.value for part in parts)
