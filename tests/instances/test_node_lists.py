"""Lists of nodes and quotas, and what traces say of them."""

import pytest

from tightcut import InputError
from tightcut.instances.jobs.node_lists import load_cluster, load_quotas
from tightcut.instances.jobs.trace import fields_of
from tightcut.jobs import load_trace, save_trace, simulate, solve

from harness import written

GROUPS = ((2, 8, "a100", ("train", "all")), (1, 4, "v100", ("all",)))
SLURM_CONF = """\
ClusterName=lab  # NodeName=ghost Gres=gpu:1
NodeName=DEFAULT CPUs=64 Gres=gpu:a100:8
NodeName=a[01-02] Features=big
NodeName=v1 \\
  Gres=gpu:v100:4,mps:400
NodeName=login Gres=
NodeName=spare
NodeSet=large Feature=big
PartitionName=train Nodes=large Default=YES
PartitionName=all Nodes=a[01-02],v1,login
"""
SCONTROL = "\n".join(
    f"NodeName={name} Arch=x86_64\n   Gres=gpu:{gres}(S:0-1)\n   Partitions={partitions}\n"
    for name, gres, partitions in [
        *((name, "a100:8", "train,all") for name in ("a01", "a02")),
        ("v1", "v100:4", "all"),
    ]
)
SINFO = """\
NODELIST|PARTITION|GRES
a[01-02]|train*|gpu:a100:8(S:0,1)
a01|all|gpu:a100:8(S:0,1)
v1|all|gpu:v100:4
a02|all|gpu:a100:8(S:0,1)
login|all|(null)
"""
TABLE = 'nodes;GPUs per node;GPU type;partitions\r\n2;8;a100;"train,all"\r\n1;4;v100;all\r\n'
HEAD = "JobID|Submit|Start|End|State|AllocTRES"
RAN = "2024-01-01T00:00:00|2024-01-01T00:10:00|2024-01-01T01:10:00|COMPLETED"


@pytest.mark.parametrize("text", [SLURM_CONF, SCONTROL, SINFO, SINFO.replace("|", "   "), TABLE])
def test_one_cluster_in_each_form(text, tmp_path):
    assert load_cluster(written(tmp_path, text)).groups == GROUPS
    assert load_cluster("2x8:a100@train,all + 1x4:v100@all").groups == GROUPS


def test_alibabas_nodes_and_pods(tmp_path):
    nodes = written(tmp_path, "sn,cpu_milli,gpu,model\nn0,1,0,\nn1,1,2,T4\nn2,1,8,G2\n", "nodes")
    pods = "name,num_gpu,gpu_spec,creation_time,deletion_time,scheduled_time\n"
    pods = written(tmp_path, pods + "p,2,T4|P100,0,10,0\nq,1,T4,0,15,10\nr,8,,0,5,0\n")
    result = simulate(pods, cluster=nodes)
    assert [run.start for run in result.schedule] == [0, 10, 0]
    assert "1 nodes without a GPU" in result.assumptions[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("PARTITION AVAIL NODES\ntrain up 2\n", "not a list of nodes"),
        ("NODELIST|GRES\na|gpu:1\na|gpu:2\n", "line 3: node 'a' is listed before"),
        ("PARTITION|GRES\na|gpu:1\n", "names, or of their count"),
        ("NodeName=a Gres=gpu:1\nPartitionName=p Nodes=b\n", "no NodeName defines 'b'"),
        ("NodeName=a CPUs=4\n", "no node with a GPU"),
        ("nodes,gpus\n1,many\n", "line 2"),
    ],
)
def test_a_bad_list(text, words, tmp_path):
    with pytest.raises(InputError, match=words):
        load_cluster(written(tmp_path, text))


def test_quotas(tmp_path):
    path = written(
        tmp_path, "Account|User|GrpTRES\nroot||\nnlp||cpu=9,gres/gpu=16\nnlp|ada|gres/gpu=4"
    )
    expected = {"tenant:nlp": 16, "user:ada": 4, "user:*": 2, "tenant:cv": 0}
    assert load_quotas([path, "user:*=2,cv=0"]) == expected
    for bad, words in [("nlp", "NAME=GPUS"), ("a=1,a=2", "two quotas"), ("a=-1", "quota of 'a'")]:
        with pytest.raises(InputError, match=words):
            load_quotas(bad)


@pytest.mark.parametrize(
    ("text", "durations", "left_out"),
    [
        (f"{HEAD}\n1|{RAN}|\n2|{RAN}|gres/gpu=2", [3600], {"no GPU": 1}),
        (f"{HEAD}|End\n1|{RAN}|gres/gpu=2|2024-01-01T01:10:00", [3600], {}),
        (f'JobName|{HEAD}\ncat x | wc|1|{RAN}|gres/gpu=2\n"a|2|{RAN}|gres/gpu=2', [3600] * 2, {}),
        ("1 0 0 100 2 -1 -1 2 200 -1 1 1 1 1 -1 1 -1 -1 {7,7} short", [100], {}),
        *(
            (
                "".join(
                    f"1 0 0 {run} 4 -1 -1 4 9 -1 {status} 1 1 1 1 1 -1 -1\n" for run, status in rows
                ),
                [100],
                {"part of a job": len(rows) - 1},
            )
            for rows in ([(100, 1), (60, 2), (40, 3)], [(60, 2), (40, 3)])
        ),
    ],
)
def test_odd_logs(text, durations, left_out, tmp_path):
    trace = load_trace(written(tmp_path, text))
    assert ([job.duration for job in trace.jobs], trace.left_out) == (durations, left_out)


def test_all_that_sacct_says_survives_as_a_plain_trace(tmp_path):
    text = f"User|Account|Partition|{HEAD}\nada|nlp|p|1|{RAN}|gres/gpu:t4=2,gres/gpu=2,node=2"
    trace = load_trace(written(tmp_path, text))
    assert fields_of(trace.jobs[0])[7:] == (2, "t4", "p", "ada", "nlp", 600)
    save_trace(trace, tmp_path / "plain.csv")
    assert load_trace(tmp_path / "plain.csv") == trace


def test_a_job_on_two_nodes_does_not_wait_for_one(tmp_path):
    rows = [f"{k}|{RAN}|gres/gpu={g},node={n}" for k, (g, n) in enumerate([(3, 1), (3, 1), (2, 2)])]
    trace = written(tmp_path, "\n".join([HEAD, *rows]))
    assert simulate(trace, "easy", nodes=2, gpus_per_node=4).mean_wait == 0


def test_types_are_kept_apart_or_said_to_be_pooled(tmp_path):
    rows = [f"{k}|{RAN}|gres/gpu:{kind}=4" for k, kind in enumerate(["a100", "a100", "v100"])]
    trace = written(tmp_path, "\n".join([HEAD, *rows]))
    assert "types 'a100', 'v100' are pooled" in simulate(trace, nodes=3).assumptions[-1]
    result = solve(trace, cluster="1x4:a100+2x4:v100")
    assert (result.status, result.mean_wait) == ("optimal", 1200)


@pytest.mark.parametrize(
    "text",
    [
        "NodeName=a1 Gres=gpu:t4:4 OS=Linux 5.15 #101-Ubuntu SMP Partitions=dev CfgTRES=cpu=8\n",
        "NodeName=a1\n   ActiveFeatures=\n   Gres=gpu:t4:4\n   Comment= Partitions=dev\n",
        "# One node.\rNodeName = a1 Gres=gpu:t4:4\rPartitionName=dev Nodes=a1\r",
        "name,gpus,type,partition\na1,4,t4,dev\nTotal,4,,\n",
    ],
    ids=["scontrol --oneliner", "empty values", "carriage returns", "totals"],
)
def test_nothing_is_lost_or_added_by_the_way_a_list_is_written(text, tmp_path):
    (path := tmp_path / "nodes").write_bytes(text.encode())
    assert load_cluster(path).groups == ((1, 4, "t4", ("dev",)),)
