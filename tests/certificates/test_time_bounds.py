"""The bounds on time: against brute force, closed forms and every schedule that is simulated."""

import heapq
import random
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice, pairwise, permutations, product

import networkx as nx
import pytest

import tightcut
from tightcut.certificates.collective.latency import spreading
from tightcut.certificates.collective.latency.delays import Delays
from tightcut.certificates.collective.latency.time_bound import least_time
from tightcut.certificates.collective.latency.windows import gossip_cost
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.timing import TimeModel
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.collective.steps import StepBuilder, equal_pieces
from tightcut.schedules.collective.time_proof import Spreading, TimedCut, TimedPrices
from tightcut.solvers.collective.baselines.schedules import baseline_variants
from tightcut.solvers.collective.latency.simulation import Simulator
from tightcut.solvers.collective.time_bounds import TimeBounds

from fabrics import fabric, random_fabric
from harness import cases, saved, written

US = Fraction(1, 10**6)
DEFAULTS = TimeModel(US, US / 2)
ROUNDING = 1 + 1e-9  # The simulation is in floats.


def delayed_fabric(seed, **options):
    rng = random.Random(seed)
    options = {"duplex": seed % 2 == 0, "smart": seed % 5 == 3, "balanced": seed % 7 != 4} | options
    topology = tightcut.load_topology(random_fabric(seed, **options))
    delays = [None, None, 0 * US, US / 10, 3 * US]
    links = tuple(link._replace(latency=rng.choice(delays)) for link in topology.links)
    nodes = tuple(node._replace(latency=rng.choice(delays[:4])) for node in topology.nodes)
    model = TimeModel(rng.choice(delays[2:]), rng.choice(delays[2:]))
    return replace(topology, links=links, nodes=nodes), model


def routes_between(topology, a, b):
    graph = nx.DiGraph(link[:2] for link in topology.links)
    graph.remove_nodes_from(set(topology.ranks) - {a, b})
    return [tuple(path) for path in nx.all_simple_paths(graph, a, b)]


def random_arguments(problem, rng):
    """Any argument that the checker accepts must be sound, not only those that are searched for."""
    topology = problem.topology
    yield from map(Spreading, topology.ranks)
    for _ in range(12):
        side = frozenset(n for n in range(len(topology.nodes)) if rng.random() < 0.5)
        some = frozenset(rank for rank in topology.ranks if rng.random() < 0.8)
        yield TimedCut(side, some & side, some - side)
        prices = {i: Fraction(rng.choice([0, 1, 1, 5])) for i in range(len(topology.links))}
        yield TimedPrices(prices, some)


def assert_none_is_faster(problem, model, certificate, schedules, rng):
    found = TimeBounds(problem, model, certificate)
    delays = Delays(problem.topology, model.latency, model.overhead)
    bounds = [lambda size: found.at(size).seconds]
    for argument in random_arguments(problem, rng):
        try:
            bounds.append(least_time(problem, delays, argument))
        except tightcut.CheckError:
            continue
    simulators = [Simulator(problem, schedule, model) for schedule in schedules]
    for size in (64, rng.randrange(10**3, 10**5), rng.randrange(10**5, 10**7), 10**10):
        least = max(bound(size) for bound in bounds)
        for simulator, chunks in product(simulators, (1, 32)):
            # So few events that the later chunks are extrapolated.
            assert least <= simulator.run(size, chunks, 100).seconds * ROUNDING


@pytest.mark.parametrize("seed", cases(range(60), quick=6))
def test_no_tree_schedule_or_baseline_is_faster(seed):
    rng, collective = random.Random(seed), list(Collective)[seed % 6]
    (topology, model), options = delayed_fabric(seed // 6 + seed), {}
    count = len(topology.ranks)
    if seed % 4 == 1 and collective in ("allgather", "reduce-scatter"):
        options["shards"] = [1, *(rng.randrange(4) for _ in range(count - 1))]
    if seed % 4 == 1 and collective == "alltoall":
        options["demands"] = [
            [rng.randrange(3) + (i == 0) for _ in range(count)] for i in range(count)
        ]
    solution = tightcut.solve(topology, collective, shallow=False, **options).solution
    schedules = [solution.schedule, *chain(*baseline_variants(solution.problem).values())]
    assert_none_is_faster(solution.problem, model, solution.certificate, schedules, rng)


@pytest.mark.parametrize("seed", cases(range(1, 9), quick=1))
def test_no_schedule_for_groups_is_faster(seed):
    rng, (topology, model) = random.Random(seed), delayed_fabric(seed + 100)
    ranks = range(len(topology.ranks))
    groups = [
        tightcut.Group(name, rng.sample(ranks, rng.randint(2, len(ranks))), rng.randint(1, 3))
        for name in ("allreduce", rng.choice(list(Collective)))
    ]
    solution = tightcut.solve(topology, groups=groups).solution
    assert_none_is_faster(solution.problem, model, solution.certificate, [solution.schedule], rng)


def random_gossip(problem, rng):
    """An allreduce that is no tree: each rank takes any partial sum that adds to what it has."""
    topology, ranks = problem.topology, problem.topology.ranks
    routes = {pair: routes_between(topology, *pair) for pair in permutations(ranks, 2)}
    builder, step = StepBuilder(equal_pieces(2)), 0
    for piece in (1, 2):
        has = {rank: {rank} for rank in ranks}
        while any(len(own) < len(ranks) for own in has.values()):
            moves = [
                (a, b)
                for a, b in routes
                if routes[a, b] and (has[a] > has[b] or not has[a] & has[b])
            ]
            if not moves:
                return None
            a, b = rng.choice(moves)
            builder.send(
                step := step + 1, rng.choice(routes[a, b]), piece, adds=not has[a] & has[b]
            )
            has[b] = has[a] | has[b]
    return builder.build()


@pytest.mark.parametrize("seed", cases(range(24), quick=2))
def test_no_allreduce_that_sums_in_many_places_is_faster(seed):
    rng, (topology, model) = random.Random(seed), delayed_fabric(seed, duplex=True, most_gpus=4)
    problem = state_problem(topology, "allreduce")
    schedules = [*islice(filter(None, (random_gossip(problem, rng) for _ in range(999))), 5)]
    assert [check_schedule(problem, schedule) for schedule in schedules]
    assert_none_is_faster(problem, model, Certificate(), schedules, rng)


def fastest_broadcast(problem, model, size):
    """Over every tree, every order of its sends and every route."""
    topology, (root, *others) = problem.topology, problem.topology.ranks
    times = []
    for order in permutations(others):
        ways = [
            [
                route
                for parent in (root, *order[:i])
                for route in routes_between(topology, parent, rank)
            ]
            for i, rank in enumerate(order)
        ]
        for routes in product(*ways):
            builder = StepBuilder(equal_pieces(1))
            for step, route in enumerate(routes):
                builder.send(step, route, 1)
            times.append(Simulator(problem, builder.build(), model).run(size, 1).seconds)
    return min(times)


@pytest.mark.parametrize("overhead", [US / 2, 2 * US, 5 * US])
def test_spreading_is_exact_on_one_switch(overhead):
    gpus = list("abcd")
    problem = state_problem(fabric(gpus, ["s"], [(g, "s", 1000) for g in gpus], False), "broadcast")
    model = TimeModel(US, overhead)
    least = TimeBounds(problem, model, Certificate()).at(1).seconds
    assert float(least) == pytest.approx(fastest_broadcast(problem, model, 1), rel=1e-5)


@pytest.mark.parametrize("seed", cases(range(12), quick=1))
def test_no_broadcast_at_all_is_faster(seed):
    topology, model = delayed_fabric(seed, most_gpus=3, smart=False)
    problem = state_problem(topology, "broadcast")
    least = TimeBounds(problem, model, Certificate()).at(1000).seconds
    assert least <= fastest_broadcast(problem, model, 1000) * ROUNDING


def cheapest_gossip(topology, prices):
    """Dijkstra's algorithm over what each node that can store has heard."""
    smart = [i for i, node in enumerate(topology.nodes) if node.multicast or node.reduce]
    stops, count = [*topology.ranks, *smart], len(topology.ranks)
    graph = nx.DiGraph((*link[:2], {"weight": prices[i]}) for i, link in enumerate(topology.links))
    far = dict(nx.all_pairs_dijkstra_path_length(graph))
    queue, seen = [(0, (*(1 << i for i in range(count)), *[0] * len(smart)))], set()
    while True:
        cost, heard = heapq.heappop(queue)
        if set(heard[:count]) == {(1 << count) - 1}:
            return cost
        if heard not in seen:
            seen.add(heard)
            for a, b in permutations(range(len(stops)), 2):
                after = (*heard[:b], heard[a] | heard[b], *heard[b + 1 :])
                heapq.heappush(queue, (cost + far[stops[a]][stops[b]], after))


@pytest.mark.parametrize("seed", cases(range(30), quick=4))
def test_the_cheapest_gossip_costs_twice_a_spanning_tree(seed):
    rng, is_plain = random.Random(seed), seed % 2 == 0
    topology, _ = delayed_fabric(seed, duplex=is_plain, smart=seed % 4 == 1, most_gpus=3 + is_plain)
    prices = {i: rng.randrange(6) for i in range(len(topology.links))}
    if is_plain:
        prices = {
            i: prices[topology.link_index[min(a, b), max(a, b)]]
            for (a, b), i in topology.link_index.items()
        }
    bound = gossip_cost(topology, prices, {*topology.ranks}, {*topology.ranks})
    least = cheapest_gossip(topology, prices)
    assert bound == least if is_plain else bound <= least


@pytest.mark.parametrize(
    ("preset", "collective", "size", "seconds"),
    [
        ("dgx-a100:8", "allgather", 1024, 7 * US),
        ("dgx-a100:32", "alltoall", 1024, 9 * US),
        # Eight hops, and the farthest rank's 16 bytes over four links of 50 GB/s.
        ("torus:8x8", "allgather", 1024, 12 * US + Fraction(16, 200 * 10**9)),
        # One message's delay, and twice 7/8 of the bytes over 300 GB/s.
        ("dgx-a100:1", "allreduce", 1 << 30, 5 * US / 2 + Fraction(7 << 28, 300 * 10**9)),
    ],
)
def test_closed_forms(preset, collective, size, seconds):
    problem = state_problem(preset, collective)
    assert TimeBounds(problem, DEFAULTS, Certificate()).at(size).seconds == seconds


def test_a_chain_takes_all_its_delays_and_its_slowest_link():
    edges = [(a, b, rate) for (a, b), rate in zip(pairwise("abcd"), (9, 2, 5), strict=True)]
    problem = state_problem(fabric(list("abcd"), [], edges, False), "broadcast")
    bounds = TimeBounds(problem, DEFAULTS, Certificate())
    assert bounds.at(10**6).seconds == 3 * (US + US / 2) + 500 * US


def test_a_cut_may_not_move_past_a_switch_as_time_goes_on():
    """Ford and Fulkerson would allow 5 kB from a in the first 5 us, then 10 kB into c."""
    topology = tightcut.load_topology(
        fabric(list("abc"), ["s"], [("a", "s", 1), ("b", "s", 2), ("c", "s", 2)], False)
    )
    links = [link._replace(latency=5 * US * (link.source == 1)) for link in topology.links]
    problem = state_problem(replace(topology, links=tuple(links)), "reduce", root=2)
    builder, model = StepBuilder(equal_pieces(1)), TimeModel(0 * US, 0 * US)
    for sender in (0, 1):
        builder.send(0, (sender, 3, 2), 1, adds=True)
    assert Simulator(problem, builder.build(), model).run(10**4, 1).seconds == pytest.approx(1e-5)
    assert TimeBounds(problem, model, Certificate()).at(10**4).seconds == 10 * US


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A solution file for each kind of argument."""
    folder, made = tmp_path_factory.mktemp("timed"), {}
    star = fabric(list("abc"), ["s"], [(g, "s", 10) for g in "abc"], False)
    for key, collective, size in (
        ("spreading", "allgather", 8),
        ("cut", "allgather", 10**6),
        ("prices", "allreduce", 10**6),
    ):
        result = tightcut.solve(star, collective, size=size)
        made[key] = result, saved(result, folder)
    return made


@pytest.mark.parametrize("key", ["spreading", "cut", "prices"])
def test_the_proof_is_saved_and_checked_again(files, key, tmp_path):
    result, document = files[key]
    assert key in document["time_proof"]
    again = tightcut.verify(written(tmp_path, document))
    assert again.time_bound == result.time_bound == Fraction(document["time_proof"]["seconds"])
    assert "time bound" in again.summary()
    keys = result.to_dict()
    assert keys["time_bound"] <= result.time_bound
    assert keys["simulation"]["seconds"] == pytest.approx(
        keys["time_bound"] * (1 + keys["time_gap"])
    )
    labels = [line[:13].strip() for line in result.summary().splitlines()[1:]]
    assert [*filter(None, labels)][:3] == ["simulated", "time bound", "time gap"]


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("spreading", {"seconds": "3001/1000000000"}, "is proved"),
        ("spreading", {"overhead": "0"}, "is proved"),
        ("spreading", {"latency": "-1"}, "negative delay"),
        ("spreading", {"spreading": "s"}, "bounds nothing"),
        ("spreading", {"spreading": "z"}, "not a node"),
        ("spreading", {"cut": []}, "exactly one"),
        ("cut", {"size": 10**6 - 1}, "is proved"),
        ("cut", {"sinks": ["a", "b", "c"]}, "does not part"),
        ("cut", {"sources": []}, "bound nothing"),
        ("prices", {"ranks": ["a", "b"]}, "is proved"),
        ("prices", {"prices": [["a", "s", "-1"]]}, "negative"),
    ],
)
def test_a_forged_proof_is_refused(files, key, change, message, tmp_path):
    document = files[key][1]
    forged = document | {"time_proof": document["time_proof"] | change}
    with pytest.raises(tightcut.CheckError, match=message):
        tightcut.verify(written(tmp_path, forged))


def test_a_sweep_has_the_bound_at_each_size():
    swept = tightcut.sweep("ring:3", factor=4096)
    runs, bounds = swept.simulations["tightcut"], swept.to_dict()["time_bounds"]
    assert all(b <= run.seconds * ROUNDING <= 2 * b for b, run in zip(bounds, runs, strict=True))
    assert "time bound" in swept.summary()


@pytest.mark.parametrize("seed", cases(range(12), quick=2))
def test_ranks_outside_the_box_are_counted_soundly(seed, monkeypatch):
    """With so few nearest ranks known, the link to the box's switch alone has a known reach."""
    monkeypatch.setattr(spreading, "_NEAREST", 2)
    rng = random.Random(seed)
    edges = [
        (g, s, rng.choice([1, 9]))
        for g, own in zip("abcd", "xxyy", strict=True)
        for s in (own, "z")
    ]
    problem = state_problem(fabric(list("abcd"), list("xyz"), edges, False), "broadcast")
    model, size = TimeModel(US, rng.choice([US / 2, 2 * US, 5 * US])), rng.choice([1, 3000])
    least = TimeBounds(problem, model, Certificate()).at(size).seconds
    assert least <= fastest_broadcast(problem, model, size) * ROUNDING
