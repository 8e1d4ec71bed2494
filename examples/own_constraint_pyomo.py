"""Keep a fifth of every network link free for storage traffic, and see what that costs."""

import pyomo.environ as pyo

import tightcut

formulation = tightcut.formulate("dgx-a100:2", "allreduce")
model = formulation.model
network = [link for link in model.links if "network" in link]
model.headroom = pyo.Constraint(
    network, rule=lambda m, a, b: m.traffic[a, b] <= 0.8 * m.bandwidth[a, b]
)

pyo.SolverFactory("highs").solve(model)  # Or any other; `formulation.solve()` does both steps.
result = formulation.decode()
print(f"{result.algbw} GB/s, {float(result.gap):.1%} below the unconstrained optimum")
print(tightcut.run(result).summary())
