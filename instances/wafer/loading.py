"""The flows file: a switch or a wafer, and the flows or collectives of each phase."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tightcut.instances.errors import InputError, choose, located, option, spelt
from tightcut.instances.exact import whole
from tightcut.instances.wafer.design import (
    WaferOptions,
    check_keywords,
    dead_names,
    is_wafer_given,
    load_design,
)
from tightcut.instances.wafer.documents import Source, keyed, listed, load_document
from tightcut.instances.wafer.flows import (
    Collective,
    Flow,
    Phase,
    Problem,
    collective_steps,
    shared_ports,
)
from tightcut.instances.wafer.switch import make_switch
from tightcut.instances.wafer.tree import Wafer

MAX_FLOW_ENDS = 500_000
MAX_SIZE = 10**12


def load_problem(source: Source, middles: int | None = None, dead: Sequence[str] = ()) -> Problem:
    """On one switch. `middles` replaces the m of the file, and `dead` adds to its dead parts."""
    problem = load_flows(source, {"middles": middles, "dead": dead})
    if isinstance(problem, Wafer):
        raise InputError("these flows are on a whole wafer, and this is for one switch")
    return problem


def load_flows(source: Source, options: WaferOptions) -> Problem | Wafer:
    """The flows on a wafer if the file or the options state one, and else on the file's switch."""

    def parse(document: object) -> Problem | Wafer:
        is_own = isinstance(document, Mapping) and "wafer" in document and "format" not in document
        if is_own or is_wafer_given(options):
            return _wafer_from_json(document, options)
        check_keywords(options)
        return problem_from_json(document, options.get("middles"), dead_names(options.get("dead")))

    return load_document(source, parse)


def _wafer_from_json(document: object, options: WaferOptions) -> Wafer:
    """A wafer in the options replaces all that the file says of its hardware."""
    _refuse_a_solution(document)
    given = keyed(document, [], ["wafer", "ports", "middles", "flows", "phases", "dead"])
    stated: Any = {key: value for key, value in options.items() if value is not None}
    if "wafer" not in stated:
        if isinstance(own := given.get("wafer"), str):
            own = {"base": own, "name": own}
        stated["dead"] = dead_names(given.get("dead")) + dead_names(stated.get("dead"))
        in_file = {"wafer": own, "npus": given.get("ports"), "middles": given.get("middles")}
        stated = in_file | stated
    tree = load_design(stated).switched()
    return Wafer(tree, _phases(given, tree.npus))


def problem_from_json(
    document: object, middles: int | None = None, more_dead: Sequence[object] = ()
) -> Problem:
    _refuse_a_solution(document)
    given = keyed(document, ["ports"], ["middles", "flows", "phases", "dead"])
    if middles is None and "middles" not in given:
        raise InputError(f'"middles" is missing; add it, or give {option("middles")}')
    dead = [*listed(given.get("dead", []), '"dead"'), *more_dead]
    switch = make_switch(given["ports"], given["middles"] if middles is None else middles, dead)
    return Problem(switch, _phases(given, switch.ports))


def _refuse_a_solution(document: object) -> None:
    if isinstance(document, Mapping) and "format" in document:
        verify = spelt("`tightcut verify`", "`tightcut.verify()`")
        raise InputError(f"this is a solution file; give it to {verify}")


def _phases(given: Mapping[str, Any], ports: int) -> tuple[Phase, ...]:
    if ("flows" in given) == ("phases" in given):
        raise InputError('give either "flows", for one phase, or "phases"')
    if "flows" in given:
        return tuple(_Reader(ports).steps("", given["flows"]))
    return phases_from_json(given["phases"], ports)


def phases_from_json(entries: object, ports: int) -> tuple[Phase, ...]:
    reader, phases = _Reader(ports), list[Phase]()
    for position, entry in enumerate(listed(entries, '"phases"')):
        with located(f"phases[{position}]"):
            phase = keyed(entry, ["flows"], ["name"])
            phases += reader.steps(str(phase.get("name", "")), phase["flows"])
    return tuple(phases)


def phases_to_json(phases: Sequence[Phase]) -> list[dict[str, Any]]:
    def stated(flow: Flow) -> dict[str, Any]:
        ends = {"inputs": list(flow.inputs), "outputs": list(flow.outputs)}
        return ends | ({"size": flow.size} if flow.size != 1 else {})

    return [{"name": name, "flows": [*map(stated, flows)]} for name, flows in phases]


@dataclass
class _Reader:
    """Expands collectives into flows, keeping count so that a short file cannot fill the memory."""

    ports: int
    ends: int = 0

    def steps(self, name: str, entries: object) -> Iterator[Phase]:
        """Compound collectives advance together. A simple one lasts through all their steps."""
        expanded = []
        for position, entry in enumerate(listed(entries, '"flows"')):
            with located(f"flows[{position}]"):
                expanded.append([self._counted(flows) for flows in self._expand(entry)])
        count = max(map(len, expanded), default=1)
        for step in range(count):
            flows, origins = list[Flow](), list[int]()
            for position, steps in enumerate(expanded):
                if step < len(steps):
                    flows += steps[step]
                elif len(steps) == 1:
                    flows += self._counted(steps[0])
                origins += [position] * (len(flows) - len(origins))
            for first, second, side, port in shared_ports(flows):
                raise InputError(
                    f"flows[{origins[first]}] and flows[{origins[second]}] share {side}put port "
                    f'{port}, so they cannot run at once; put them in separate "phases"'
                )
            yield Phase(name if count == 1 else f"{name} step {step}".strip(), tuple(flows))

    def _counted(self, flows: list[Flow]) -> list[Flow]:
        self.ends += sum(len(flow.inputs) + len(flow.outputs) for flow in flows)
        if self.ends > MAX_FLOW_ENDS:
            raise InputError(
                f"the flows of all steps have more than {MAX_FLOW_ENDS:,} inputs and outputs; "
                "split the phases among several files"
            )
        return flows

    def _expand(self, entry: object) -> Iterator[list[Flow]]:
        is_named = isinstance(entry, Mapping) and ("collective" in entry or "ports" in entry)
        required = ["collective", "ports"] if is_named else ["inputs", "outputs"]
        given = keyed(entry, required, ["root", "size"] if is_named else ["size"])
        size = whole(given.get("size", 1), '"size"', 1, MAX_SIZE)
        if not is_named:
            yield [Flow(self._group(given, "inputs"), self._group(given, "outputs"), size)]
            return
        collective = choose(Collective, given["collective"], "collective")
        root = whole(given["root"], '"root"', 0, self.ports - 1) if "root" in given else None
        yield from collective_steps(collective, self._group(given, "ports"), root, size)

    def _group(self, given: Mapping[str, Any], key: str) -> tuple[int, ...]:
        group: dict[int, None] = {}
        for value in listed(given[key], f'"{key}"'):
            if (port := whole(value, f'a port in "{key}"', 0, self.ports - 1)) in group:
                raise InputError(f'port {port} stands twice in "{key}"')
            group[port] = None
        if not group:
            raise InputError(f'"{key}" is empty; give at least one port')
        return tuple(group)
