"""`bench`: our schedules beside the library's own collectives, measured."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.collective.running import stopwatch
from tightcut.collective.running.communicating import agree
from tightcut.collective.running.repertoire import Entry, Repertoire, Schedules
from tightcut.collective.timing import simulate
from tightcut.instances.collective.timing import parse_size, size_text
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, option
from tightcut.instances.exact import Number, positive, whole
from tightcut.reports.collective.benchmark import Benchmark, Row
from tightcut.reports.text import percent
from tightcut.runtimes import emulation
from tightcut.runtimes.elements import numeric_type
from tightcut.runtimes.processes import Backend, launched_rank, require, run_ranks, torch_group
from tightcut.runtimes.transports import DEFAULT_TIMEOUT, open_transport
from tightcut.schedules.collective.file import encode_solution
from tightcut.schedules.collective.messages import Messages
from tightcut.schedules.collective.schedule import Route
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.solvers.clock import Progress

# Bytes a second that all emulated ranks together receive, by default. One core can carry that.
_EMULATED_TRAFFIC = 40e6
_EMULATED_SECONDS = 2.0  # What the largest message takes there, by default.
_USUAL_SIZES = 64 << 10, 64 << 20
_MOST_BYTES = 4 << 30  # A message's size times the ranks, where all are on this machine.
_TYPES = ("uint8", "int8", "int32", "int64", "float16", "float32", "float64")  # The libraries'.

_Outputs = list[dict[str, NDArray[Any]]]


class _Case(NamedTuple):
    entry: Entry
    size: int
    chunks: int


def bench(
    schedules: Schedules,
    *,
    emulate: bool = False,
    size: Number | None = None,
    min_size: Number | None = None,
    max_size: Number | None = None,
    factor: int = 4,
    backend: str | None = None,
    scale: float | None = None,
    dtype: str = "float32",
    chunks: int | None = None,
    repeats: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Benchmark:
    """Time each collective that has a schedule, and the library's own, and compare their results.

    Under mpiexec, srun or torchrun this process is one rank. Otherwise it starts them all.

    Args:
        schedules: A result, a solution file or a folder of them, or a list of those, on one fabric.
        emulate: Run on that fabric, built on this machine from rate-limited links. Linux only.
        size: The one message to time, such as "64MB". Otherwise sizes go from `min_size` to
            `max_size` by `factor`. Each is rounded to whole elements for each rank.
        backend: "mpi" or "torch"; by default the launcher's, or torch if it is installed.
        scale: The emulated rates over the real ones; by default what one core can carry.
        dtype: The name of a NumPy integer or float type.
        chunks: How many pieces each tree's data is pipelined in; by default it suits the size.
        repeats: The timed calls of each size: 10 by default, or 3 if emulated.
        timeout: Seconds in which nothing arrives or leaves, after which the run fails.
    """
    repertoire, chosen = Repertoire.load(schedules), _backend(backend)
    topology, element = _one_fabric(repertoire), _element(dtype, chosen)
    is_launched = launched_rank(chosen) is not None
    if emulate and is_launched:
        raise InputError(f"{option('emulate', True)} starts its own ranks; use no launcher")
    if scale is not None and not emulate:
        raise InputError(f"{option('scale')} applies only with {option('emulate', True)}")
    if chunks is not None:
        chunks = whole(chunks, "the number of chunks", 1, MAX_CHUNKS)
    repeats = whole(
        (3 if emulate else 10) if repeats is None else repeats, option("repeats"), 1, 10**4
    )
    traffic = [_traffic(entry) for entry in repertoire.entries] if emulate else []
    if scale is None:
        scale = _usual_scale(repertoire.entries, traffic) if emulate else 1.0
    scale = float(positive(scale, option("scale")))

    cases = []
    for key in dict.fromkeys(entry.key for entry in repertoire.entries):
        usual = _usual_sizes(repertoire.of(key), scale) if emulate else _USUAL_SIZES
        unit = element.itemsize * (len(topology.ranks) if key[0].is_divided else 1)
        asked = _sizes(size, min_size, max_size, factor, usual)
        for own in sorted({max(unit, one - one % unit) for one in asked}):
            entry = repertoire.choice(key, own)
            cases.append(_Case(entry, own, chunks or entry.chunks_for(own, scale)))
    if not is_launched and max(case.size for case in cases) * len(topology.ranks) > _MOST_BYTES:
        most = size_text(_MOST_BYTES // len(topology.ranks))
        raise InputError(f"with all ranks on this machine, a message may have {most} at most")

    positions = {id(entry): position for position, entry in enumerate(repertoire.entries)}
    request = {
        "backend": chosen,
        "solutions": [encode_solution(e.result.solution, {}).decode() for e in repertoire.entries],
        "cases": [(positions[id(c.entry)], c.size // element.itemsize, c.chunks) for c in cases],
        "dtype": element.name,
        "repeats": repeats,
        "timeout": float(positive(timeout, option("timeout"))),
        "is_emulated": emulate,
    }
    notes = [f"{text[0].upper()}{text[1:]}." for text in repertoire.warnings]
    if any(entry.result.traffic_saved for entry in repertoire.entries):
        notes.append(
            "The schedule has switches copy or add. Here the ranks do it, which is slower."
        )
    if progress:
        progress("measuring", None)
    if is_launched:
        outputs = _as_launched_rank(chosen, request)
    else:
        network: Any = nullcontext()
        if emulate:
            emulation.check_possible(topology, scale)
            routes = emulation.fixed_routes(topology, sum(map(Counter, traffic), Counter()))
            notes += _rerouted(traffic, routes)
            network = emulation.emulated(topology, routes, scale)
        with network as built:
            outputs = run_ranks(
                chosen, stopwatch.__name__, request, [{}] * len(topology.ranks), built
            )

    seconds = _median_seconds(outputs, has_one_clock=not is_launched) * scale
    correct = np.all([output["correct"] for output in outputs], axis=0).tolist()
    rows = [
        _row(case, times, is_correct, emulate)
        for case, times, is_correct in zip(cases, seconds.tolist(), correct, strict=True)
    ]
    where = "emulated" if emulate else "launcher" if is_launched else "loopback"
    library = str(outputs[0]["library"])
    return Benchmark(rows, len(topology.ranks), library, where, scale, element.name, repeats, notes)


def _backend(name: str | None) -> Backend:
    if name is None:
        launched = [one for one in (Backend.TORCH, Backend.MPI) if launched_rank(one) is not None]
        name = launched[0] if launched else Backend.TORCH if find_spec("torch") else Backend.MPI
    if (backend := choose(Backend, name, "back end")) is Backend.LOCAL:
        raise InputError("the local back end has nothing to measure; use mpi or torch")
    require(backend)
    return backend


def _one_fabric(repertoire: Repertoire) -> Topology:
    """The largest fabric. Schedules for subgroups of it are dropped."""
    ranks = max(entry.result.ranks for entry in repertoire.entries)
    repertoire.entries = [entry for entry in repertoire.entries if entry.result.ranks == ranks]
    topology = repertoire.entries[0].result.topology
    for entry in repertoire.entries:
        if entry.result.topology != topology:
            raise InputError("the schedules are for different fabrics; measure each by itself")
        if not entry.is_even:
            raise InputError(f"this {entry.key[0]} has unequal parts, which the library's has not")
    return topology


def _element(dtype: str, backend: Backend) -> np.dtype[Any]:
    usable = [name for name in _TYPES if name != "float16" or backend is Backend.TORCH]
    if (element := numeric_type(dtype)).name not in usable:
        raise InputError(f"{backend} cannot add {element.name}; choose from {', '.join(usable)}")
    return element


def _sizes(
    size: Number | None,
    min_size: Number | None,
    max_size: Number | None,
    factor: int,
    usual: tuple[int, int],
) -> list[int]:
    if size is not None:
        if (min_size, max_size) != (None, None):
            raise InputError(f"give {option('size')} or a range of sizes, not both")
        return [parse_size(size)]
    first = None if min_size is None else parse_size(min_size, option("min_size"))
    last = (
        max(usual[1], first or 0) if max_size is None else parse_size(max_size, option("max_size"))
    )
    sizes, factor = [first or min(usual[0], last)], whole(factor, option("factor"), 2, 1 << 20)
    if sizes[0] > last:
        raise InputError(f"{option('min_size')} is above {option('max_size')}")
    while sizes[-1] * factor <= last:
        sizes.append(sizes[-1] * factor)
    return sizes


def _traffic(entry: Entry) -> dict[Route, float]:
    """The GB/s on each route from one stop to the next, at the certified algbw."""
    solution = entry.result.solution
    assert solution.schedule is not None
    messages = Messages(solution.problem, solution.schedule)
    rates = np.bincount(messages.paths, messages.parts) * float(entry.result.algbw or 0)
    return dict(zip(messages.distinct_paths, rates.tolist(), strict=False))


def _usual_scale(entries: Sequence[Entry], traffic: Sequence[Mapping[Route, float]]) -> float:
    busiest = max(sum(rates.values()) for rates in traffic)
    slowest = min(link.bandwidth for link in entries[0].result.topology.links)
    carried = float(f"{_EMULATED_TRAFFIC / float(busiest) / 1e9:.2g}")
    return max(carried, emulation.LEAST_RATE / float(slowest) / 1e9)


def _usual_sizes(entries: Sequence[Entry], scale: float) -> tuple[int, int]:
    algbw = max(float(entry.result.algbw or 0) for entry in entries) * 1e9 * scale
    largest = 1 << max(10, round(np.log2(algbw * _EMULATED_SECONDS)))
    return largest // 16, largest


def _rerouted(traffic: Sequence[Mapping[Route, float]], routes: emulation.Routes) -> list[str]:
    share = max(
        sum(rate for way, rate in rates.items() if routes.get((way[0], way[-1]), way) != way)
        / sum(rates.values())
        for rates in traffic
    )
    note = (
        f"Two ranks have one route here, as in a real runtime. So up to {percent(share)} of the "
        "traffic takes another route than the schedule's, and may miss the certified algbw."
    )
    return [note] if share else []


def _as_launched_rank(backend: Backend, request: Mapping[str, Any]) -> _Outputs:
    with torch_group() if backend is Backend.TORCH else nullcontext():
        transport = open_transport(backend, None, request["timeout"])
        agree(transport, hashlib.sha256(json.dumps(request).encode()).hexdigest())
        return transport.gather_arrays(stopwatch.measure(request, transport))


def _median_seconds(outputs: _Outputs, *, has_one_clock: bool) -> NDArray[np.float64]:
    """By case and way: from the first rank's start to the last one's end, or the slowest's time."""
    starts, ends = np.moveaxis(np.stack([output["clock"] for output in outputs]), -1, 0)
    seconds = ends.max(0) - starts.min(0) if has_one_clock else (ends - starts).max(0)
    medians: NDArray[np.float64] = np.median(seconds, axis=-1)
    return medians


def _row(case: _Case, seconds: Sequence[float], correct: bool, is_emulated: bool) -> Row:
    (entry, size, chunks), delay = case, 0 if is_emulated else None
    simulated = simulate(
        entry.result, size, chunks=min(chunks, size), latency=delay, overhead=delay
    )
    certified = str(entry.result.algbw)
    times = seconds[0], seconds[1], float(simulated.seconds)
    return Row(*entry.key, size, chunks, *times, certified, correct)
