"""A host from the output of `rocm-smi --showtopo`.

It gives the kind and the distance of each connection, but neither link counts nor rates.
"""

import re
from itertools import combinations

from tightcut.instances.collective.hardware.catalogue import UNKNOWN_GPU
from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.hardware.host import Host, Uplink, Wire
from tightcut.instances.collective.readers.hosts.nvidia_smi import MAX_GPUS, pasted_words
from tightcut.instances.errors import InputError, option, quoted, some

_TITLE = re.compile(r"(WEIGHT|HOPS|LINK\s+TYPE)\s+BETWEEN\s+TWO\s+GPUS", re.IGNORECASE)
_NUMA = re.compile(r"GPU\[(\d{1,6})\].*NUMA NODE: ?(-?\d{1,6})", re.ASCII)
_ONE_HOP_WEIGHT = 15  # What rocm-smi prints for a direct xGMI link.

# For each GPU, the line of its row and the cells.
_Matrix = dict[str, tuple[int, list[str]]]


def looks_like_rocm_smi(text: str) -> bool:
    return bool(_TITLE.search(text))


def read_rocm_smi(text: str, hints: Hints) -> Host:
    matrices, numa = _sections(text)
    if not matrices.get("LINK TYPE"):
        raise InputError("the link types are missing; save all of `rocm-smi --showtopo`")
    names = list(matrices["LINK TYPE"])
    for title, matrix in matrices.items():
        _check(title, matrix, names)

    def is_direct(a: int, b: int) -> bool:
        cells = {title: matrix[names[a]][1][b] for title, matrix in matrices.items()}
        is_near = int(cells.get("HOPS", 1)) <= 1 and int(cells.get("WEIGHT", 0)) <= _ONE_HOP_WEIGHT
        return cells["LINK TYPE"] == "XGMI" and is_near

    host = Host([name.lower() for name in names], hints.model)
    pairs = [pair for pair in combinations(range(len(names)), 2) if is_direct(*pair)]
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


def _add_xgmi(host: Host, pairs: list[tuple[int, int]], hints: Hints) -> None:
    model = hints.model
    if hints.nvlink_rate is None and model is None:
        raise InputError(
            "rocm-smi gives neither the GPU model nor the rate of an xGMI link; "
            f"give {option('gpu')} (such as mi300x) or {option('nvlink_rate')}"
        )
    if hints.nvlink_rate is None and model and model.uneven:
        raise InputError(
            f"pairs of {model.name} differ in their number of links, which rocm-smi does not give; "
            f"use RCCL's topology XML, or give {option('nvlink_rate')} for every pair alike"
        )
    rate = hints.rate("nvlink", (model or UNKNOWN_GPU).link_rate, "one xGMI link")
    host.wires = [Wire(host.gpus[a], host.gpus[b], rate) for a, b in pairs]
    host.assumptions.append(
        f"GPUs that are one xGMI hop apart share one link ({option('nvlink_rate')})"
    )


def _sections(text: str) -> tuple[dict[str, _Matrix], dict[str, int]]:
    matrices: dict[str, _Matrix] = {}
    numa, matrix = {}, None
    for number, line in enumerate(text.splitlines(), start=1):
        words = pasted_words(line)
        if title := _TITLE.search(joined := " ".join(words)):
            matrix = matrices.setdefault(title[1], {})
        elif "===" in joined:
            matrix = None
        elif found := _NUMA.match(joined):
            numa[f"gpu{int(found[1])}"] = int(found[2])
        elif matrix is not None and re.match(r"GPU[0-9]{1,6} (?!GPU)", joined):
            _, cells = matrix.setdefault(words[0], (number, words[1:]))
            if cells != words[1:]:
                raise InputError(f"line {number}: a second, different matrix; keep one host")
    return matrices, numa


def _check(title: str, matrix: _Matrix, names: list[str]) -> None:
    remedy = "save the output of `rocm-smi --showtopo` again"
    if len(names) > MAX_GPUS:
        raise InputError(f"the matrix has more than the limit of {MAX_GPUS} GPUs")
    if list(matrix) != names:
        raise InputError(f"the matrices list different GPUs, so one is cut off; {remedy}")
    allowed = re.compile("XGMI|PCIE|0" if title == "LINK TYPE" else "[0-9]{1,9}")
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
