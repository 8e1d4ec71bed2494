"""The kernels of the gnn and jobs families give the same bits interpreted and compiled."""

from fractions import Fraction
from itertools import islice

import networkx as nx
import numpy as np
import pytest

from tightcut import jobs
from tightcut.gnn.stating import state_problem
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.bounds import flows, sparsifying, spectral, spreading
from tightcut.solvers.gnn.partitioning import annealing, balancing, cycles, shuffle_refinement
from tightcut.solvers.gnn.sampling import sampler, splitting
from tightcut.solvers.jobs.bounds import relaxations
from tightcut.solvers.kernel import Kernel, always_compiling

pytestmark = pytest.mark.skipif(Kernel.is_disabled, reason="NUMBA_DISABLE_JIT is set")


def stated(seed, fanouts=(3, 2)):
    graph = nx.barabasi_albert_graph(30, 3, seed=seed)
    options = {"fanouts": fanouts, "batch_size": 8, "epochs": 2, "imbalance": Fraction(1, 5)}
    return state_problem(graph, 3, seed, Clock(), **options)


def random_parts(seed):
    return np.random.default_rng(seed).choice(3, size=30, p=[0.6, 0.2, 0.2])


def sample(seed):
    own, counts = stated(seed).workload.sampler, stated(seed).workload.counts
    return counts, [own.sample(batch) for batch in islice(own.batches(sampler.Stream.FRESH), 5)]


def plan(seed):
    own, parts = stated(seed).workload.sampler, random_parts(seed)
    caches = splitting.choose_caches(parts, 3 + 4 * seed, own.degrees, 2)  # Few parts, and many.
    splitter = splitting.Splitter(own, parts, caches)
    return [splitter.plans(batch) for batch in own.epoch(sampler.Stream.FRESH, 0)]


def anneal(seed):
    graph, spread = stated(seed).weighted.arrays, np.random.default_rng(seed).random((30, seed))
    return annealing.anneal(graph, random_parts(seed), 3, annealing.Schedule(2, 100), seed, spread)


def balance(seed):
    return balancing.enforce_balance(stated(seed).weighted, random_parts(seed), seed)


def refine(seed):
    weighted, workload, _ = stated(seed, fanouts=(3, 2)[: 1 + seed % 2])
    model = shuffle_refinement.ShuffleModel(weighted, workload.sampler, workload.counts)
    parts = model.refined(np.arange(30) % 3, seed, Clock())
    return parts, model.rows(parts)


def spread(seed, roots):
    iterate = spreading.Spreading(stated(seed).weighted, np.arange(roots))
    for _ in range(40):
        iterate.step()
    return iterate


def flow(seed):
    return list(spread(seed, 1 + 9 * seed).flows())


def sparsify(seed):
    return flows._in_integers(stated(seed).weighted, spread(seed, 3), 3, False, Clock())


def recombine(seed):
    graph = stated(seed).weighted.arrays
    return cycles._clustered(graph, random_parts(seed), graph.limit, np.random.default_rng(0))


def factor(seed):
    estimate = spectral.estimate_bound(weighted := stated(seed).weighted, 300, Clock())
    return estimate, spectral.prove_estimate(weighted, estimate, 1)


def price(seed):
    return jobs.simulate("uniform:5@100", nodes=1, seed=seed, bound=True).solution.certificate


def bits(value):
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return [*map(bits, value)] if isinstance(value, list | tuple) else repr(value)


@pytest.mark.parametrize(
    ("compute", "kernels"),
    [
        (sample, [sampler._sample_blocks]),
        (plan, [splitting._group, splitting._address, splitting._deduplicate]),
        (anneal, [annealing._anneal]),
        (balance, [balancing._price_moves]),
        (refine, [shuffle_refinement._multiply_out, shuffle_refinement._gibbs_pass]),
        (flow, [spreading._step_flows, spreading._step_sides]),
        (recombine, [cycles._propagate]),
        (sparsify, [sparsifying._route_back]),
        (factor, [spectral._mix, spectral._count_digits]),
        (price, [relaxations._cheapest_starts, relaxations._count_use]),
    ],
    ids=lambda value: getattr(value, "__name__", "kernels"),
)
@pytest.mark.slow
def test_interpreted_equals_compiled_with_one_signature(compute, kernels, monkeypatch):
    with always_compiling():
        compiled = [bits(compute(seed)) for seed in range(3)]
    assert [len(kernel._dispatcher.signatures) for kernel in kernels] == [1] * len(kernels)
    monkeypatch.setattr(Kernel, "is_disabled", True)
    assert [bits(compute(seed)) for seed in range(3)] == compiled
    assert compiled[0] != compiled[1]
