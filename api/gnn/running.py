"""What `tightcut.run` does with a partition."""

from itertools import islice

import numpy as np

from tightcut.certificates.gnn.plan import check_plans
from tightcut.gnn.planning import parts_of, sampler_of, splitter_of
from tightcut.gnn.stating import DEFAULT_CACHE
from tightcut.gnn.training import Mode, Model, in_processes
from tightcut.instances.errors import InputError, choose, option
from tightcut.reports.gnn.execution import Execution
from tightcut.reports.gnn.result import Result
from tightcut.runtimes import processes
from tightcut.runtimes.gnn.local import Network, run_split, run_whole
from tightcut.runtimes.processes import Backend
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.gnn.sampling.sampler import Stream
from tightcut.solvers.gnn.sampling.splitting import Splitter, traffic

# A fault in a plan shows in any mini-batch and at any width, so both are small.
_BATCHES, _WIDTH = 3, 8


def run_partition(result: Result, backend: str, seed: int, progress: Progress | None) -> Execution:
    """Plan some fresh mini-batches, have the checker pass the plans, and execute them."""
    chosen, clock = choose(Backend, backend, "back end"), Clock(progress=progress)
    if chosen is Backend.MPI:
        raise InputError(f"a partition runs with {option('backend', 'local')} or torch")
    processes.require(chosen)
    clock.report("choosing the cached rows")
    sampler, parts = sampler_of(result, seed), parts_of(result)
    splitter = splitter_of(sampler, parts, result.part_count, DEFAULT_CACHE)
    network = Network.random(len(parts), len(sampler.fanouts), _WIDTH, seed)
    is_equal, edges, loaded, shuffled = True, 0, 0, 0
    for done, batch in enumerate(islice(sampler.batches(Stream.FRESH), _BATCHES)):
        clock.step("running", done / _BATCHES)
        sample, plans = sampler.sample(batch), splitter.plans(batch)
        check_plans(parts.tolist(), sample, plans, splitter.caches)
        outcomes = run_split(network, plans, splitter.caches), run_whole(network, sample)
        is_equal &= all(map(np.array_equal, *outcomes))
        edges += sum(len(block.sources) for plan in plans for _, block in plan.layers)
        loaded += sum(len(plan.inputs) for plan in plans)
        shuffled += int(traffic(plans).sum())
    differences = {}
    if chosen is Backend.TORCH:
        clock.step(f"running in {result.part_count} processes")
        differences = _differences_in_processes(result, splitter)
    return Execution(is_equal, result.part_count, _BATCHES, edges, loaded, shuffled, differences)


def _differences_in_processes(result: Result, splitter: Splitter) -> dict[str, float]:
    """Each model against a single process, on random features and labels."""
    rng, count = np.random.default_rng(splitter.sampler.seed), len(result.ids)
    found = in_processes(
        result,
        splitter.sampler,
        {"mode": Mode.SPLIT, "models": list(Model), "epochs": 0, "hidden": _WIDTH, "dropout": 0.5},
        rng.standard_normal((count, _WIDTH), dtype=np.float32),
        {
            "labels": rng.permutation(count) % _WIDTH,
            "train": splitter.sampler.train,
            "cached": np.concatenate(splitter.caches),
        },
    )
    return {str(model): float(found[f"{model}_difference"]) for model in Model}
