"""Fractional tree packing: a variable for each tree, added as it is needed.

For trees T of a phase p of a group g, rooted at v, that use link e n[T, e] times:

    maximise    algbw
    subject to  sum over T of n[T, e] * rate[T] <= bandwidth[e]         price y[e]
                sum of rate[T] over T of (g, p, v) >= root_rate[g, v]   value z[g, p, v]
                sum over v of root_rate[g, v] = size[g] * algbw, in the shards' proportion if given

A tree improves the solution if its cost under y is below the value z of its root. In an
all-to-all, a sender's "tree" is one path to each receiver, weighted by the demands.
"""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from tightcut.formulations.collective import obstacles
from tightcut.formulations.collective.streams import check_model_size, positive_by_index
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.schedules.linear_program import Exact, LinearProgram

MAX_ROWS = 8_000
MAX_ROUTES = 1024**2


class Source(NamedTuple):
    """A root in one phase of one group; in an all-to-all, a sender, with no phase."""

    group: int
    phase: Phase | None
    node: int


class TreeLp:
    """Rates are in multiples of `unit`, the median bandwidth. Row e is the capacity of link e."""

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        return obstacles.needs_any_trees(problem)

    def __init__(self, problem: Problem) -> None:
        links = problem.topology.links
        has_trees = any(operation.collective.phases for operation in problem.operations)
        remedy = "use cut-lp" if has_trees else "no method handles more, so use fewer ranks"
        roots = sum(
            len(op.members) * max(1, len(op.collective.phases)) for op in problem.operations
        )
        check_model_size("column-generation", len(links) + roots, MAX_ROWS, remedy, "rows")
        routes = sum(len(op.members) ** (2 - op.collective.is_rooted) for op in problem.operations)
        check_model_size("column-generation", routes, MAX_ROUTES, remedy, "routes a round")
        self.problem, self.program = problem, LinearProgram()
        self.unit = sorted(link.bandwidth for link in links)[len(links) // 2]
        self.algbw = self.program.add_variable(cost=-1)
        for link in links:
            self.program.add_row({}, upper=link.bandwidth / self.unit)
        self.source_rows: dict[Source, int] = {}
        self.trees: dict[tuple[Source, tuple[Route, ...]], int] = {}
        self._demands: dict[Source, tuple[dict[int, int], int]] = {}
        for group in range(len(problem.operations)):
            self._add_sources(group)

    def _add_sources(self, group: int) -> None:
        operation, program = self.problem.operations[group], self.program
        phases: Sequence[Phase | None] = operation.collective.phases or [None]
        needs: list[dict[int, Exact]]
        if operation.shards is not None:
            needs = [{self.algbw: -shard * operation.size} for shard in operation.shards]
        elif operation.collective.phases:
            rates = [program.add_variable() for _ in operation.members]
            message: dict[int, Exact] = {self.algbw: -operation.size}
            program.add_row(message | dict.fromkeys(rates, 1), lower=0, upper=0)
            needs = [{rate: -1} for rate in rates]
        else:
            needs = [{self.algbw: -operation.size} for _ in operation.members]
        for phase in phases:
            for member, need in zip(operation.members, needs, strict=True):
                if any(need.values()):
                    row = program.add_row(dict(need), lower=0, upper=0)
                    self.source_rows[Source(group, phase, member)] = row

    def uses(self, source: Source, routes: Sequence[Route]) -> tuple[dict[int, int], int]:
        """n[T, e] for the links that a tree uses, as numerators and their denominator."""
        amounts, scale = self._amounts(source, routes)
        steps: dict[tuple[int, int], int] = defaultdict(int)
        for route, amount in zip(routes, amounts, strict=True):
            for step in pairwise(route[::-1] if source.phase is Phase.REDUCE else route):
                steps[step] += amount
        link_index = self.problem.topology.link_index
        return {link_index[step]: amount for step, amount in steps.items()}, scale

    def add_tree(self, source: Source, routes: Sequence[Route]) -> bool:
        """Add a tree's variable. Return whether it is new."""
        key = source, tuple(routes)
        if key in self.trees:
            return False
        uses, scale = self.uses(source, routes)
        column: dict[int, Exact] = {
            e: n if scale == 1 else Fraction(n, scale) for e, n in uses.items()
        }
        column[self.source_rows[source]] = 1
        self.trees[key] = self.program.add_variable(column=column)
        return True

    def decode(self, values: Sequence[Fraction]) -> Schedule:
        builder = ScheduleBuilder()
        for (source, routes), variable in self.trees.items():
            if values[variable] <= 0:
                continue
            message_rate = values[self.algbw] * self.problem.operations[source.group].size
            share = values[variable] / message_rate
            if source.phase is not None:
                builder.add_tree(source.node, source.phase, share, routes, source.group)
                continue
            amounts, scale = self._amounts(source, routes)
            for route, amount in zip(routes, amounts, strict=True):
                builder.add_transfer(route, share * amount / scale, source.group)
        return builder.build()

    def prices(self, duals: Sequence[Fraction]) -> dict[int, Fraction]:
        return positive_by_index([-dual for dual in duals[: len(self.problem.topology.links)]])

    def _amounts(self, source: Source, routes: Sequence[Route]) -> tuple[list[int], int]:
        """What each route carries of the tree's rate, as numerators and their denominator."""
        if source.phase is not None:
            return [1] * len(routes), 1
        if source not in self._demands:
            operation = self.problem.operations[source.group]
            sender, members = operation.members.index(source.node), operation.members
            amounts, scale = common_scale(operation.demand(sender, j) for j in range(len(members)))
            self._demands[source] = dict(zip(members, amounts, strict=True)), scale
        demands, scale = self._demands[source]
        return [demands[route[-1]] for route in routes], scale
