"""What record.py asks of a release. Add a line for each new command, choice and kind of file.

Everything runs in one folder, which holds `INPUTS` and then `FILES`. A record keeps its own copy of
these lines and files, so a change here never touches what an earlier release has promised.
"""

import json

EXAMPLES = (
    *("all_reduce.log", "cables.csv", "demands.csv", "fabric.json", "flows.json"),
    *("model.json", "offers.csv", "papers.csv", "papers.features.csv", "papers.labels.csv"),
    *("four_sizes.log", "topo.txt", "topology.conf"),
)


def _allreduces(ports, *groups):
    flows = [{"inputs": group, "outputs": group} for group in groups]
    return json.dumps({"ports": ports, "middles": 2, "flows": flows})


INPUTS = {
    "triangle.csv": "source,target,bandwidth\na,b,3\nb,c,3\na,c,2\n",
    "groups.json": json.dumps(
        [{"collective": "allreduce", "ranks": [0, 2], "size": 2}, {"collective": "alltoall"}]
    ),
    # Five flows in an odd circle, which no clique shows to need three middles.
    "pentagon.json": _allreduces(10, [1, 2], [3, 4], [5, 6], [7, 8], [9, 0]),
    "graph.csv": "from,to\n50,7\n7,300\n300,50\n300,8\n8,9\n9,1000\n1000,8\n7,9\n",
    "heavy.metis": "5 4 10\n4 2\n4 1 3\n4 2 4\n4 3 5\n2 4\n",
    "tree.csv": "from,to\n" + "".join(f"{(child - 1) // 3},{child}\n" for child in range(1, 13)),
    "trace.csv": "job_id,submit,duration,gpus,estimate\n"
    "a,0,9,3,12\nb,1,4,3,4\nc,1,7.5,2,9\nd,2,3,8,3\ne,3,5,1,5\nf,3,6,3,6\nhuge,4,1,99,1\n",
    "study.toml": """name = "Every family"

[[sweep]]
family = "collective"
instances = { topology = "mesh:3", collective = "allreduce", slow_links = 1 }
methods = { method = "flow-lp", solver = "highs", time_limit = 60 }

[[sweep]]
family = "wafer"
instances = { flows = "pentagon.json", goal = "rounds" }

[[sweep]]
family = "gnn"
seeds = 3
instances = { graph = "graph.csv", parts = 2, weights = "unit" }
methods = { method = "metis", bound = "none" }

[[sweep]]
family = "jobs"
instances = { trace = "trace.csv", nodes = 2, gpus_per_node = 4 }
methods = "easy"
""",
}

_CLUSTER = "trace.csv --nodes 2 --gpus-per-node 4"
_GRAPH = "graph.csv --parts 2 --weights unit --imbalance 0"

# Each solution file, and the command that writes it.
SOLUTIONS = {
    "allgather.json": "solve mesh:3",
    "reduce-scatter.json.gz": "solve topo.txt --collective reduce-scatter --ranks 0-2",
    "reduce.json": "solve cables.csv --collective reduce --root 2",
    "in-switch.json": "solve fabric.json --collective allreduce --smart-switch sw",
    "alltoall.json": "solve fabric.json --collective alltoall --demands demands.csv",
    "groups-at-once.json": "solve triangle.csv --groups groups.json",
    "no-relay.json": "solve triangle.csv --groups groups.json --no-relay",
    "gather.json": "solve triangle.csv --collective gather --root 1",
    "scatter.json": "solve triangle.csv --collective scatter",
    "send-receive.json": "solve triangle.csv --collective send-receive",
    "whole-trees.json": "solve triangle.csv --collective allreduce --trees-per-root 2",
    "shallow.json": "solve fabric.json --collective allreduce --shallow",
    "compact.json": "solve dgx-a100:2 --collective allreduce --compact",
    "job-plan.json": "plan dgx2 --ranks 0-3 --pp 2 --model model.json --together pp",
    "too-shallow.json": "solve mesh:3 --max-height 1",
    "few-peers.json": "solve fabric.json --collective broadcast --max-peers 2",
    "sized.json": "solve mesh:3 --size 1MB",
    "wafer-dead.json": "wafer route flows.json --middles 4 --dead 0/r0",
    "wafer-clique.json": "wafer route flows.json",
    "wafer-lemmas.json.gz": "wafer route pentagon.json",
    "wafer-rounds.json": "wafer remedy pentagon.json --by rounds",
    "wafer-middles.json": "wafer remedy flows.json --by middles",
    "wafer-unicast.json": "wafer remedy pentagon.json --by unicast",
    "wafer-placement.json": "wafer remedy flows.json --by placement",
    "wafer-phases.json": "wafer strategy 2,2,2",
    "wafer-two-level.json": "wafer strategy 2,2,1 --per-switch 2",
    "gnn-flow.json": f"gnn partition {_GRAPH} --bound flow --roots 2",
    "gnn-sdp.json": "gnn partition tree.csv --parts 2 --weights unit --imbalance 0 --bound sdp",
    "gnn-tree.json.gz": f"gnn partition {_GRAPH} --bound tree",
    "gnn-unbalanced.json": "gnn partition heavy.metis --parts 2 --weights given --imbalance 0",
    "gnn-sampled.json": "gnn partition graph.csv --parts 2 --directed --train 50% --fanouts 2,2"
    " --batch-size 2 --imbalance 0.5 --objective shuffle",
    "gnn-papers.json.gz": "gnn partition papers.csv --parts 2 --train papers.labels.csv"
    " --fanouts 3,3 --batch-size 8 --imbalance 0.2 --bound none",
    "gnn-placed.json": "gnn place gnn-flow.json mesh:3 --batches 2",
    "jobs-policy.json": f"jobs simulate {_CLUSTER} --policy easy --noise 0.5",
    "jobs-prices.json.gz": f"jobs simulate {_CLUSTER} --policy fifo --bound",
    "jobs-mean-wait.json.gz": f"jobs solve {_CLUSTER}",
    "jobs-makespan.json": f"jobs solve {_CLUSTER} --objective makespan",
    "jobs-placed.json": "jobs place trace.csv --topology fabric.json --nodes 2",
}

_FABRIC = "topology cables.csv --smart-switch leaf1 --set-link leaf1>spine1=100/3"
_PARTS = f"gnn partition {_GRAPH} --bound none --assignment"

# Every file: the command that writes it, and one that reads it, whose figures must stay.
FILES = {
    **{name: (f"{line} -o {{}}", "verify {}") for name, line in SOLUTIONS.items()},
    "topology.json": (f"{_FABRIC} -o {{}}", "topology {}"),
    "topology.graphml": (f"{_FABRIC} -o {{}}", "topology {}"),
    "host.json.gz": ("topology topo.txt -o {}", "topology {}"),
    "host.graphml": ("topology topo.txt -o {}", "topology {}"),
    "upgraded.json": ("upgrade cables.csv --budget 1 -o {}", "topology {}"),
    "phases.json": ("wafer strategy 2,2,1 --write-flows {}", "wafer route {}"),
    "plain-trace.csv": ("jobs trace trace.csv -o {}", "jobs trace {}"),
    **{
        f"parts.{to}": (f"gnn export gnn-flow.json --to {to} -o {{}}", f"{_PARTS} {{}}")
        for to in ("npy", "metis", "csv")
    },
    **{
        name: (f"export allgather.json --to {to} -o {{}}", "audit {} --topology mesh:3")
        for name, to in (("msccl.xml", "msccl"), ("plan.json", "mscclpp"))
    },
    "study": ("study study.toml --workers 1 -o {}", "study study.toml --dry-run -o {}"),
}

# Command lines whose exit status and JSON keys are promised, beside those that read `FILES`.
COMMANDS = (
    "solve fabric.json",
    "solve triangle.csv --groups groups.json",
    "solve mesh:3 --size 1MB",
    "solve mesh:3 --max-height 1",
    "solve mesh:3 --trees-per-root 1 --max-peers 2 --method auto",
    "solve missing.json",
    "solve mesh:3 --no-such-flag",
    "bound fabric.json",
    "compare mesh:3 --method polynomial --method cut-lp",
    "verify forged.json",
    "verify triangle.csv",
    "proof allgather.json -o proof",
    *(f"run {name}.json" for name in ("allgather", "wafer-phases", "gnn-flow", "jobs-policy")),
    "run forged.json",
    "simulate allgather.json --size 1MB",
    "pareto mesh:3",
    "sweep mesh:3 --min-size 1KB --max-size 1MB --factor 1024",
    *(
        f"export allgather.json --to {to} -o exported"
        for to in ("msccl", "msccl-azure", "rccl", "mscclpp", "chakra", "forestcoll")
    ),
    "tune mesh:3 --to rccl -o tuned --collective allgather --min-size 1MB --max-size 1MB",
    "audit msccl.xml",
    "audit forged.xml",
    "topology",
    "topology topology.conf --host dgx-h100 --keep-hosts gpu-01",
    "explain cables.csv",
    "failures cables.csv",
    "repair compact.json --remove gpu3 --set-link gpu9,network=50%",
    "upgrade cables.csv --budget 400 --candidates offers.csv",
    "efficiency dgx-h100 --log all_reduce.log",
    "solve mesh:3 --collective alltoall --gap 1%",
    "calibrate dgx-h100 --log four_sizes.log -o profile.json",
    "plan dgx2 --ranks 0-3 --model model.json --search --top 1",
    "rails --gpus 16 --domain 4 --radix 8",
    "report allgather.json",
    "report study",
    "study study.toml -o study",
    "wafer route flows.json",
    "wafer route flows.json --method polynomial",
    *(f"wafer remedy flows.json --by {by}" for by in ("rounds", "middles", "unicast", "placement")),
    "wafer strategy 2,2,1",
    "wafer strategy 2,2,1 --per-switch 2",
    "wafer survey --ports 6",
    "wafer switch 5",
    "wafer bandwidth --strategy 2,5,2",
    "wafer train model.json --strategy 2,5,2",
    "gnn partition graph.csv --parts 2 --imbalance 0.5 --bound flow",
    "gnn place gnn-flow.json mesh:3 --batches 2",
    "gnn compare gnn-flow.json --batches 2",
    "gnn export gnn-flow.json --to distdgl -o exported",
    "gnn train gnn-papers.json.gz --features papers.features.csv --labels papers.labels.csv"
    " --epochs 1",
    f"jobs simulate {_CLUSTER} --policy fifo",
    f"jobs compare {_CLUSTER} --policy fifo --policy easy --noise 0.5 --seeds 2",
    f"jobs solve {_CLUSTER}",
    "jobs place trace.csv --topology fabric.json --nodes 2",
)

# Command lines with a `{}` for a word out of a list.
CHOICES = (
    *(f"solve mesh:2 --{flag} {{}}" for flag in ("collective", "method")),
    "compare mesh:2 --method {}",
    *(f"topology topo.txt --{flag} {{}}" for flag in ("gpu", "nvlink")),
    *(f"run allgather.json --{flag} {{}}" for flag in ("backend", "dtype")),
    "export allgather.json -o exported --to {}",
    "export allgather.json -o exported --to msccl --protocol {}",
    *(
        f"report {source} {flags} {{}}"
        for source in ("allgather.json", "wafer-phases.json", "gnn-flow.json", "jobs-policy.json")
        for flags in ("-o out.svg --figure", "-o out.md --table")
    ),
    "wafer route flows.json --method {}",
    "wafer remedy flows.json --by {}",
    "wafer train model.json --mode {}",
    *(
        f"gnn partition graph.csv --parts 2 --{flag} {{}}"
        for flag in ("weights", "method", "objective", "bound", "load", "format")
    ),
    "gnn export gnn-flow.json -o exported --to {}",
    "gnn train gnn-papers.json.gz --features papers.features.csv --labels papers.labels.csv"
    " --model {}",
    *(f"jobs simulate {_CLUSTER} --{flag} {{}}" for flag in ("policy", "placement", "date-order")),
    *(f"jobs solve {_CLUSTER} --{flag} {{}}" for flag in ("objective", "method")),
)

# Calls whose results have, or hold, classes without a public name.
# The members that the manual names stay.
CALLS = (
    "tightcut.solve('fabric.json', size='1MB')",
    "tightcut.compare('mesh:3', methods=['polynomial'])",
    *(f"tightcut.run('{name}.json')" for name in ("allgather", "wafer-phases", "gnn-flow")),
    "tightcut.run('jobs-policy.json')",
    "tightcut.pareto('mesh:3')",
    "tightcut.tune('mesh:3', 'torch', 'tuned', collective='allgather', max_size='1KB')",
    "tightcut.sweep('mesh:3', min_size='1KB', max_size='1KB')",
    "tightcut.export('allgather.json', 'msccl', 'exported')",
    "tightcut.audit('msccl.xml', 'mesh:3')",
    "tightcut.export_proof('allgather.json', 'proof')",
    "tightcut.describe('cables.csv')",
    "tightcut.explain('cables.csv')",
    "tightcut.failures('cables.csv')",
    "tightcut.repair('compact.json', remove='gpu3')",
    "tightcut.upgrade('cables.csv', budget=1)",
    "tightcut.efficiency('dgx-h100', 'all_reduce.log')",
    "tightcut.plan('mesh:3')",
    "tightcut.search_plans('dgx2', 'model.json', top=1)",
    "tightcut.rails(16, 4, 8)",
    "tightcut.report('allgather.json')",
    "tightcut.load_study('study')",
    "tightcut.load_topology('cables.csv')",
    "tightcut.verify('wafer-phases.json').settings()",
    "tightcut.wafer.survey(4)",
    "tightcut.wafer.switch(5)",
    "list(tightcut.gnn.plans('gnn-flow.json', batches=1))",
    "tightcut.gnn.compare('gnn-flow.json', batches=1)",
    "tightcut.gnn.export('gnn-flow.json', 'csv', 'exported')",
    "tightcut.verify('jobs-policy.json')",
    "tightcut.jobs.describe('trace.csv')",
    "tightcut.jobs.compare('trace.csv', ['fifo'], nodes=1)",
    "tightcut.jobs.place('trace.csv', 'fabric.json', nodes=2)",
)

_PARTITION = "saved(tightcut.gnn.partition('papers.csv', 2, bound='none'))"
_SIMULATION = "saved(tightcut.jobs.simulate('trace.csv', nodes=1))"

# What the keywords behind `**options` come to when they are left out.
DEFAULTS = (
    "saved(tightcut.solve('mesh:2'))['collective']",
    "saved(tightcut.solve('mesh:2', 'broadcast'))['root']",
    *(f"{_PARTITION}['{key}']" for key in ("weights", "imbalance")),
    *(f"{_PARTITION}['sampling']['{key}']" for key in ("fanouts", "batch_size", "train")),
    *(f"{_SIMULATION}['{key}']" for key in ("gpus_per_node", "starved_after")),
)
