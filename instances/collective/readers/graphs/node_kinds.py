"""Which nodes of a plain graph are switches."""

import re
from collections.abc import Mapping

from tightcut.instances.collective.hardware.hints import Hints, matching
from tightcut.instances.errors import option, some

_SWITCH_WORD = re.compile(
    r"switch|leaf|spine|router|(?<![a-z])(sw|tor|core|agg|nic|pcie|rail|network)(?![a-z])", re.I
)
_KIND_WORDS = dict.fromkeys(("gpu", "host", "node", "server"), "compute") | dict.fromkeys(
    ("nic", "router", "leaf", "spine"), "switch"
)


def mark_switches(
    stated: Mapping[str, str | None], hints: Hints
) -> tuple[dict[str, str], list[str]]:
    """Each node's kind, and what was assumed: by --switches, as the file states, or by its name."""
    if hints.switches is not None:
        chosen = set(matching(hints.switches, stated, "switches"))
        return {name: "switch" if name in chosen else "compute" for name in stated}, []
    words = {name: (kind or "").strip().lower() for name, kind in stated.items()}
    kinds = {name: _KIND_WORDS.get(word, word) for name, word in words.items()}
    unmarked = [name for name, kind in kinds.items() if not kind]
    # In "rail0/gpu3" it is the last part that says what the node is.
    guessed = [name for name in unmarked if _SWITCH_WORD.search(name.rpartition("/")[2])]
    kinds |= dict.fromkeys(unmarked, "compute") | dict.fromkeys(guessed, "switch")
    if guessed:
        return kinds, [f"{some(guessed)} are switches, going by their names ({option('switches')})"]
    return kinds, [f"{some(unmarked)} are compute nodes ({option('switches')})"] if unmarked else []
