"""All-to-all without a symmetry: descend until the gap is small, and then close it."""

from fractions import Fraction

from tightcut.instances.collective.problem import Collective, Problem
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import now
from tightcut.solvers.collective.exchange.descent import Descent
from tightcut.solvers.collective.exchange.pairs import Pairs
from tightcut.solvers.collective.exchange.routing import Routing
from tightcut.solvers.collective.search import Search

GRADIENT_PROJECTION = "gradient-projection"

_CLOSING_GAP = 3e-4  # From here on the linear program is the faster way.
_MARGIN = 0.98  # Of a gap that is asked for. The rest allows for rounding.
_PRICE_GRID = 1 << 40
# About how long it takes to list and to check a route, and to check prices on one link for one
# sender. The search ends that much before its time limit.
_ROUTE_SECONDS, _PRICE_SECONDS = 3e-6, 1e-6


def applies_to(problem: Problem) -> bool:
    """Whether it is made of all-to-alls, with no rule on their routes but that on relays."""
    is_exchange = all(op.collective is Collective.ALLTOALL for op in problem.operations)
    return is_exchange and problem == Problem(
        problem.topology, problem.operations, relay=problem.relay
    )


def solve(search: Search, gap: float = 0.0) -> None:
    """Offer the best routing, or one within `gap` of the bound. The first is found at any time."""
    clock, gap, known = search.clock, gap * _MARGIN, float(search.bound)
    clock.report("balancing routes")
    descent = Descent(pairs := Pairs(search.problem))
    proving = _PRICE_SECONDS * len(pairs.network.origin) * len(pairs.bandwidth)
    while True:
        start = now()
        descent.step()
        by_cut = descent.algbw / min(known, descent.cut_bound)
        reached = max(by_cut, descent.algbw / descent.price_bound)
        clock.report("balancing routes", min(1.0, reached))
        listing = _ROUTE_SECONDS * len(descent.best.flow)
        is_late = clock.seconds_left <= now() - start + listing + proving * (reached > by_cut)
        if is_late or descent.has_converged or 1 - reached <= (gap or _CLOSING_GAP):
            break

    clock.report("listing the routes")
    routing = Routing(pairs, descent.best)
    search.note_usage(schedule := routing.schedule(), routing.usage)
    search.offer(schedule, GRADIENT_PROJECTION)
    if descent.cut_bound < known:
        search.add_cut(descent.cut)
    # Prices take long to check, so a cut is preferred where it will do.
    has_time = not is_late or proving <= max(1.0, clock.seconds_left - listing)
    if reached > by_cut and 1 - by_cut > gap and has_time:
        whole = (descent.prices / descent.prices.max() * _PRICE_GRID).round().tolist()
        search.add_prices({link: Fraction(int(y)) for link, y in enumerate(whole) if y})
    if search.algbw >= search.bound * (1 - Fraction(gap / _MARGIN)):
        return
    if is_late:
        search.stop = Stop.TIME_LIMIT
        return

    from tightcut.solvers.collective.exchange.closing import Closing

    descent.cut_bound = min(descent.cut_bound, known)
    closing = Closing(routing, descent)
    schedule, prices = closing.solve(clock.within(clock.seconds_left - 2 * listing), gap)
    search.offer(schedule, GRADIENT_PROJECTION)
    if descent.cut_bound < known:
        search.add_cut(descent.cut)
    if search.has_gap:
        search.add_prices(prices)
