"""A host from `rocm-smi --showtopo`, `rocm-smi --shownodesbw` or `amd-smi topology`.

They give the kind and the distance of each connection. Only a table of bandwidths, whose cells are
the MB/s of one link and of all a pair's links, shows how many links there are.
"""

import re
from fractions import Fraction
from itertools import combinations

from tightcut.instances.collective.hardware.catalogue import UNKNOWN_GPU
from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.hardware.host import Host, Uplink, Wire
from tightcut.instances.collective.readers.hosts.nvidia_smi import MAX_GPUS, pasted_words
from tightcut.instances.errors import InputError, option, quoted, some

_TITLE = re.compile(
    r"(WEIGHT|HOPS|LINK\s+TYPE)\s+(?:BETWEEN\s+TWO\s+GPUS|TABLE)|(?:=\s*|NUMA\s+)(BANDWIDTH\s*=|BW\b)",
    re.IGNORECASE,
)
_GPU = r"GPU[0-9]{1,6}|[0-9A-F]{4}:[0-9A-F]{2}:[0-9A-F]{2}\.[0-9]"
_CELLS = {"LINK TYPE": "XGMI|PCIE|0|SELF", "BANDWIDTH": "[0-9]{1,9}-[0-9]{1,9}|N/A"}
_NUMA = re.compile(r"GPU\[(\d{1,6})\].*NUMA NODE: ?(-?\d{1,6})", re.ASCII)
_DIRECT_WEIGHTS = (*range(16), 41)  # RCCL takes 13, 15 and 41 for one xGMI hop.

# For each GPU, the line of its row and the cells.
_Matrix = dict[str, tuple[int, list[str]]]


def looks_like_rocm_smi(text: str) -> bool:
    return bool(_TITLE.search(text) and re.search(_GPU, text, re.IGNORECASE))


def read_rocm_smi(text: str, hints: Hints) -> Host:
    matrices, numa = _sections(text)
    if not (names := list(matrices.get("LINK TYPE") or matrices.get("BANDWIDTH") or ())):
        raise InputError("the link types are missing; save all of `rocm-smi --showtopo`")
    for title, matrix in matrices.items():
        _check(title, matrix, names)
    is_numbered = names[0].startswith("GPU")
    gpus = [name.lower() if is_numbered else f"gpu{rank}" for rank, name in enumerate(names)]
    host, pairs = Host(gpus, hints.model), {}
    for a, b in combinations(range(len(names)), 2):
        cells = {title: matrix[names[a]][1][b] for title, matrix in matrices.items()}
        one, total = map(int, cells.get("BANDWIDTH", "N/A").replace("N/A", "0-0").split("-"))
        is_near = int(cells.get("HOPS", 1)) <= 1 and int(cells.get("WEIGHT", 0)) in _DIRECT_WEIGHTS
        if is_near and cells.get("LINK TYPE", "XGMI" if total else "") == "XGMI":
            pairs[a, b] = (one, total) if 0 < one <= total else None
    if "LINK TYPE" not in matrices and not pairs:
        raise InputError("the driver reports no bandwidths; save all of `rocm-smi --showtopo`")
    if pairs:
        _add_xgmi(host, pairs, hints)
    model = hints.model or UNKNOWN_GPU
    pcie = hints.rate("pcie", model.pcie_rate, "each GPU's own PCIe link to its CPU")
    between_cpus = hints.rate("cpu", pcie.value, "each NUMA node's link to the others")
    if unplaced := [gpu for gpu in host.gpus if gpu not in numa]:
        guess = f"{some(unplaced)}, whose NUMA node is not given, are on node 0"
        pcie = pcie._replace(assumed=(*pcie.assumed, guess))
    for gpu in host.gpus:
        host.add_cpu(cpu := f"cpu{numa.get(gpu, 0)}", between_cpus)
        host.uplinks[gpu] = Uplink(cpu, pcie)
    return host


def _add_xgmi(
    host: Host, pairs: dict[tuple[int, int], tuple[int, int] | None], hints: Hints
) -> None:
    """A pair has the MB/s of one of its links and of all, if the output gives them."""
    model, stated = hints.model, {pair: rates for pair, rates in pairs.items() if rates}
    if len(stated) == len(pairs):
        slowest = Fraction(min(one for one, _ in stated.values()), 1000)
        rate = hints.rate("nvlink", model.link_rate if model else slowest, "one xGMI link")
        host.wires = [
            Wire(host.gpus[a], host.gpus[b], rate.times(Fraction(total, one)))
            for (a, b), (one, total) in stated.items()
        ]
        return
    if hints.nvlink_rate is None and model is None:
        raise InputError(
            "rocm-smi gives neither the GPU model nor the rate of an xGMI link; "
            f"give {option('gpu')} (such as mi300x) or {option('nvlink_rate')}"
        )
    if hints.nvlink_rate is None and model and model.uneven:
        raise InputError(
            f"pairs of {model.name} differ in their number of links, which rocm-smi does not give; "
            f"add the output of `rocm-smi --shownodesbw`, use RCCL's topology XML, or give "
            f"{option('nvlink_rate')} for every pair alike"
        )
    rate = hints.rate("nvlink", (model or UNKNOWN_GPU).link_rate, "one xGMI link")
    count = model.pair_links if model else 1
    host.wires = [Wire(host.gpus[a], host.gpus[b], rate.times(count)) for a, b in pairs]
    shared = "one link" if count == 1 else f"{count} links"
    host.assumptions.append(
        f"GPUs that are one xGMI hop apart share {shared} ({option('nvlink_rate')})"
    )


def _sections(text: str) -> tuple[dict[str, _Matrix], dict[str, int]]:
    matrices: dict[str, _Matrix] = {}
    numa, matrix = {}, None
    for number, line in enumerate(text.splitlines(), start=1):
        words = pasted_words(line)
        if title := _TITLE.search(joined := " ".join(words)):
            matrix = matrices.setdefault(title[1] or "BANDWIDTH", {})
        elif "===" in joined or joined.endswith("TABLE:"):
            matrix = None
        elif found := _NUMA.match(joined):
            numa[f"gpu{int(found[1])}"] = int(found[2])
        elif matrix is not None and re.match(rf"(?:{_GPU}) (?!{_GPU})", joined):
            _, cells = matrix.setdefault(words[0], (number, words[1:]))
            if cells != words[1:]:
                raise InputError(f"line {number}: a second, different matrix; keep one host")
    return matrices, numa


def _check(title: str, matrix: _Matrix, names: list[str]) -> None:
    remedy = "save the output again"
    if len(names) > MAX_GPUS:
        raise InputError(f"the matrix has more than the limit of {MAX_GPUS} GPUs")
    if list(matrix) != names:
        raise InputError(f"the matrices list different GPUs, so one is cut off; {remedy}")
    allowed = re.compile(_CELLS.get(title, "[0-9]{1,9}"))
    for row, (line, cells) in enumerate(matrix.values()):
        if len(cells) != len(names):
            cause = f"{names[row]} has {len(cells)} cells for {len(names)} GPUs"
            raise InputError(f"line {line}: the matrix is ragged or cut off: {cause}; {remedy}")
        for column, cell in enumerate(cells):
            if not allowed.fullmatch(cell):
                raise InputError(f"line {line}: {quoted(cell)} is no {title.lower()}; {remedy}")
            if column < row and cell != (back := matrix[names[column]][1][row]):
                cause = f"{names[row]} to {names[column]} is {cell}, but the way back is {back}"
                raise InputError(f"line {line}: {cause}; {remedy}")
