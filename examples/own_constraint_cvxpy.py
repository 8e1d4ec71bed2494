"""Of all the fastest all-to-all routings on a torus, find one with the least traffic."""

import cvxpy as cp

import tightcut

topology = tightcut.load_topology("torus:4x4").with_bandwidth("gpu0", "gpu1", "50%")
formulation = tightcut.formulate(topology, "alltoall")
fastest = formulation.solve().algbw

flow, algbw = (formulation.model.var_dict[name] for name in ("flow", "algbw"))
formulation.model = cp.Problem(
    cp.Minimize(cp.sum(flow)), [*formulation.model.constraints, algbw == float(fastest)]
)
print(formulation.solve())
