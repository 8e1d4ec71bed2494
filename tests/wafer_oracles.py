"""Answers about FRED switches by exhaustive search. Nothing here uses the product's code."""

from itertools import combinations, permutations, product


def allreduces(*groups):
    return [{"inputs": list(group), "outputs": list(group)} for group in groups]


def instance(ports, middles, flows, **more):
    return {"ports": ports, "middles": middles, "flows": flows, **more}


TRIANGLE = instance(8, 2, allreduces([0, 2], [3, 4], [1, 5], [6, 7]))
FOUR_CLIQUE = instance(12, 3, allreduces([0, 2, 4], [1, 6, 8], [3, 7, 10], [5, 9, 11]))
PENTAGON = instance(10, 2, allreduces([1, 2], [3, 4], [5, 6], [7, 8], [9, 0]))


def random_flows(chance, ports, largest, *, same=False):
    inputs, outputs = chance.sample(range(ports), ports), chance.sample(range(ports), ports)
    flows = []
    while inputs and outputs:
        a, b = chance.randint(1, largest), chance.randint(1, largest)
        flows.append({"inputs": inputs[:a], "outputs": inputs[:a] if same else outputs[:b]})
        inputs, outputs = inputs[a:], outputs if same else outputs[b:]
    return flows


def routable(ports, middles, flows, dead=(), prefix=""):
    """Try every way to deal the flows out to the middles, at every level."""
    for side, key in (("in", "inputs"), ("out", "outputs")):
        used = [port for flow in flows for port in set(flow[key])]
        if len(set(used)) < len(used):
            return False
        for port in used:
            part = f"{'r' if side == 'in' else 'd'}{port // 2}"
            if ports % 2 and port == ports - 1:
                part = "demux" if side == "in" else "mux"
            if {f"{prefix}{side}{port}", prefix + ("rd" if ports <= 2 else part)} & set(dead):
                return False
    if ports <= 2 or not flows:
        return True
    halved = [{key: [p // 2 for p in flow[key]] for key in ("inputs", "outputs")} for flow in flows]

    def deal(done, piles):
        if done == len(halved):
            return True
        for c in range(middles):
            pile = [*piles[c], halved[done]]
            fits = routable((ports + 1) // 2, middles, pile, dead, f"{prefix}{c}/")
            if fits and deal(done + 1, [*piles[:c], pile, *piles[c + 1 :]]):
                return True
        return False

    return deal(0, [[]] * middles)


def deliverable(wiring, flows):
    """Try every setting that the hardware allows of each part of `wiring`, stage by stage."""
    wanted = {f"out{p}": sorted(flow["inputs"]) for flow in flows for p in flow["outputs"]}
    states = [{f"in{p}": [p] for flow in flows for p in flow["inputs"]}]
    for part in wiring:
        following = {}
        for state in states:
            live = [link for link in part["inputs"] if link in state]
            pairs = list(product(live, part["outputs"]))
            for chosen in (c for n in range(len(pairs) + 1) for c in combinations(pairs, n)):
                if part["kind"] not in ("d", "rd") and len({a for a, _ in chosen}) < len(chosen):
                    continue
                if part["kind"] not in ("r", "rd") and len({b for _, b in chosen}) < len(chosen):
                    continue
                new = {link: value for link, value in state.items() if link not in live}
                for a, b in chosen:
                    new[b] = sorted(new.get(b, []) + state[a])
                following[str(sorted(new.items()))] = new
        states = list(following.values())
    return wanted in states


def fewest_rounds(ports, middles, flows):
    for rounds in range(1, len(flows) + 1):
        for turns in product(range(rounds), repeat=len(flows)):
            piles = [
                [f for f, t in zip(flows, turns, strict=True) if t == r] for r in range(rounds)
            ]
            if all(routable(ports, middles, pile) for pile in piles):
                return rounds
    return None


def least_ring_traffic(ports, middles, flows):
    """For all-reduces only: a ring of n sends 2(n - 1) messages in place of n."""
    costs = []
    for rings in product([False, True], repeat=len(flows)):
        carried, cost = [], 0
        for flow, is_ring in zip(flows, rings, strict=True):
            group = sorted(flow["inputs"])
            if is_ring and len(group) > 1:
                hops = zip(group, group[1:] + group[:1], strict=True)
                carried += [{"inputs": [a], "outputs": [b]} for a, b in hops]
                cost += (len(group) - 2) * flow.get("size", 1)
            else:
                carried.append(flow)
        if routable(ports, middles, carried):
            costs.append(cost)
    return min(costs, default=None)


def fewest_moves(ports, middles, phases, dead=()):
    def moved(order):
        return sum(order[worker] != worker for worker in workers)

    workers = {p for flows in phases for flow in flows for p in flow["inputs"] + flow["outputs"]}
    for order in sorted(permutations(range(ports)), key=moved):
        placed = (
            [
                {key: [order[p] for p in flow[key]] for key in ("inputs", "outputs")}
                for flow in flows
            ]
            for flows in phases
        )
        if all(routable(ports, middles, flows, dead) for flows in placed):
            return moved(order)
    return None


def routable_on_two_levels(npus, k, uplinks, middles, flows, dead=()):
    """Try every uplink for every flow at every first-level switch, each way."""
    leaves = range(-(-npus // k))
    wires = [min(uplinks, npus - k * leaf) for leaf in leaves]

    def under(ports, leaf):
        return [port % k for port in ports if port // k == leaf]

    def dead_in(name):
        return [part.removeprefix(f"{name}/") for part in dead if part.startswith(f"{name}/")]

    def ways(leaf):
        """The choices of uplinks with which this switch can be routed."""
        rising, falling = [], []
        for number, flow in enumerate(flows):
            ins, outs = under(flow["inputs"], leaf), under(flow["outputs"], leaf)
            has_all = len(ins) == len(flow["inputs"])
            rising += [number] * bool(ins and not (has_all and len(outs) == len(flow["outputs"])))
            falling += [number] * bool(outs and not has_all)
        orders = (permutations(range(wires[leaf]), len(own)) for own in (rising, falling))
        for ups, downs in product(*orders):
            up, down = dict(zip(rising, ups, strict=True)), dict(zip(falling, downs, strict=True))
            own = []
            for number, flow in enumerate(flows):
                ins, outs = under(flow["inputs"], leaf), under(flow["outputs"], leaf)
                if number in down:
                    own.append({"inputs": [k + down[number]], "outputs": outs})
                    outs = []
                if ins:
                    own.append(
                        {
                            "inputs": ins,
                            "outputs": [*outs, k + up[number]] if number in up else outs,
                        }
                    )
            if routable(k + uplinks, middles, own, dead_in(f"l1-{leaf}")):
                yield up, down

    for choice in product(*map(ways, leaves)):
        top = [
            {
                key: [
                    uplinks * leaf + one[i][number]
                    for leaf, one in enumerate(choice)
                    if number in one[i]
                ]
                for i, key in enumerate(("inputs", "outputs"))
            }
            for number in range(len(flows))
        ]
        if routable(sum(wires), middles, [flow for flow in top if flow["inputs"]], dead_in("l2")):
            return True
    return False
