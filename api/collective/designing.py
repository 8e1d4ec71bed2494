"""`rails`: are the spines worth their cost?"""

from fractions import Fraction

from tightcut.instances.collective.rails import MAX_RAIL_GPUS, RailCluster
from tightcut.instances.collective.units import parse_rate
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import Number, positive, whole
from tightcut.reports.collective.design.rails import Design, RailComparison, UnitCosts

# For each option, its default and what that is. The prices are those of Wang et al. for 400 Gb/s.
# The watts are not confirmed from the paper, but their ratio gives its savings.
_DEFAULTS = {
    "domain_rate": (450, "a GPU has {} GB/s within its domain"),
    "link_rate": (50, "a GPU has {} GB/s to the network"),
    "port_price": (694, "a switch port costs ${}"),
    "transceiver_price": (199, "a transceiver costs ${}"),
    "port_watts": (18, "a switch port draws {} W"),
    "transceiver_watts": (9, "a transceiver draws {} W"),
}
_MAX_UNIT_COST = 10**9


def rails(
    gpus: int,
    domain: int,
    radix: int,
    *,
    domain_rate: Number | None = None,
    link_rate: Number | None = None,
    port_price: Number | None = None,
    transceiver_price: Number | None = None,
    port_watts: Number | None = None,
    transceiver_watts: Number | None = None,
) -> RailComparison:
    """The rail-optimised and the rail-only network, side by side.

    Args:
        gpus: How many GPUs there are.
        domain: How many of them share one NVLink domain.
        radix: The ports of a switch.
        domain_rate, link_rate: One GPU's GB/s within its domain, and to the network.
        port_price, transceiver_price, port_watts, transceiver_watts: Dollars and watts for each.
    """
    count, ports = (
        whole(gpus, option("gpus"), 2, MAX_RAIL_GPUS),
        whole(radix, option("radix"), 4, 4096),
    )
    size, assumptions = whole(domain, option("domain"), 1, count), []
    if count % size:
        raise InputError(f"{option('gpus', count)} is no multiple of {option('domain', size)}")

    def figure(keyword: str, given: Number | None) -> Fraction:
        default, meaning = _DEFAULTS[keyword]
        if given is None:
            assumptions.append(f"{meaning.format(default)} ({option(keyword)})")
            return Fraction(default)
        if keyword.endswith("rate"):
            return parse_rate(given, option(keyword))
        if (value := positive(given, option(keyword))) > _MAX_UNIT_COST:
            raise InputError(
                f"{option(keyword)} must be at most {_MAX_UNIT_COST:,}, not {quoted(given)}"
            )
        return value

    rates = figure("domain_rate", domain_rate), figure("link_rate", link_rate)
    prices = UnitCosts(
        figure("port_price", port_price), figure("transceiver_price", transceiver_price)
    )
    power = UnitCosts(
        figure("port_watts", port_watts), figure("transceiver_watts", transceiver_watts)
    )
    clusters = [
        RailCluster(count // size, size, *rates, has_spines) for has_spines in (True, False)
    ]
    full, only = (Design.of(cluster, ports, prices, power) for cluster in clusters)
    return RailComparison(clusters[0], ports, full, only, tuple(assumptions))
