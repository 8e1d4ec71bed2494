"""Plans after a fault, against plans that are made afresh for the GPUs that are left."""

import io
import json
from fractions import Fraction

import pytest

import tightcut
from tightcut import InputError

from harness import cases, command

TINY = {"layers": 4, "hidden": 1000, "sequence": 100}


def gpus_of(plan):
    return [plan.topology.names[node] for node in plan.topology.ranks[: plan.layout.ranks]]


def named(numbers):
    return [f"gpu{number}" for number in numbers]


def test_a_slow_nic(tmp_path):
    tightcut.plan("dgx-a100:2", tp=8).save(tmp_path / "old.json")
    new = tightcut.repair(tmp_path / "old.json", set_link="gpu3,network=50%")
    # Without relays, gpu3's pair has that NIC alone.
    assert new.phases[1].seconds == 2 * new.before.phases[1].seconds
    assert new.phases[1].limit.startswith("the NIC of gpu3")
    assert new.to_dict()["kept"] == {"tp-allreduce": "1", "dp-allreduce": "1"}
    assert (new.moved, new.lost_ranks) == ({}, ())
    new.save(tmp_path / "new.json")
    assert tightcut.verify(tmp_path / "new.json").value == new.value


def test_a_host_moves_to_a_spare_as_a_whole():
    old = tightcut.plan("dgx-a100:3", tp=8, spare="host1")
    assert (gpus_of(old), list(old.spares)) == (
        named([*range(8), *range(16, 24)]),
        named(range(8, 16)),
    )
    new = tightcut.repair(old, remove="gpu2")
    assert new.moved == dict(zip(named(range(8)), named(range(8, 16)), strict=True))
    assert (new.status, new.value, new.lost_ranks) == ("optimal", old.value, ())
    assert new.kept == {
        "tp-allreduce": Fraction(1, 2),
        "dp-allreduce": 1,
    }  # Only an NVSwitch is new.
    assert list(new.spares) == named([0, 1, 3, 4, 5, 6, 7])
    assert tightcut.run(new, length=32).correct
    assert tightcut.repair(old, remove="gpu9").kept == dict.fromkeys(new.kept, 1)


def test_a_replica_is_dropped_and_its_gpus_serve_as_spares(tmp_path):
    job = {"tp": 2, "pp": 2, "sharding": "zero1"}
    old = tightcut.plan("dgx-a100:2", TINY, **job, global_batch=8)
    new = tightcut.repair(old, remove="gpu3")
    assert (new.lost_ranks, list(new.spares)) == ((2, 3, 10, 11), named([2, 10, 11]))
    left = [rank for rank in range(16) if rank not in new.lost_ranks]
    fresh = tightcut.plan(old.topology.with_ranks(left), TINY, **job, global_batch=6)
    assert (new.status, new.value, gpus_of(new)) == ("optimal", fresh.value, gpus_of(fresh))
    assert new.strategy.workload == pytest.approx(fresh.strategy.workload)
    for words in ("1 of 4 replicas", "8 -> 6 samples", "from a checkpoint"):
        assert words in new.summary()
    new.save(tmp_path / "new.json")
    again = tightcut.repair(tmp_path / "new.json", remove="gpu15")
    assert (again.moved, again.value) == ({"gpu15": "gpu10"}, new.value)


def test_two_dead_hosts_cost_one_replica():
    new = tightcut.repair(tightcut.plan("dgx-a100:4", tp=8, pp=2), remove="host0,host3")
    assert gpus_of(new) == named([*range(8, 24)])
    assert [phase.name for phase in new.phases] == ["tp-allreduce", "pp-forward", "pp-backward"]
    with pytest.raises(InputError, match="no spare for 'gpu8', and no replica to drop"):
        tightcut.repair(new, remove="gpu8")


def test_faults_that_leave_no_job():
    pair = tightcut.plan("switch:2")
    with pytest.raises(InputError, match="one GPU of the job is left"):
        tightcut.repair(pair, remove=str(gpus_of(pair)[0]))
    with pytest.raises(InputError, match=r"dp-allreduce: .* unreachable .* remove="):
        tightcut.repair(tightcut.plan("dgx-a100:2", tp=8), remove_link="gpu3,network")


@pytest.mark.parametrize("seed", cases(range(12), quick=1))
def test_experts_and_overlaps_beside_a_new_plan(seed):
    order = ["tp-dp-pp", "dp-tp-pp", "pp-tp-dp"][seed % 3]
    job = {"tp": 2, "pp": 2, "ep": 2, "order": order, "together": "dp+pp" if seed % 2 else None}
    old = tightcut.plan("fat-tree:24,radix=8", **job)
    gpus = gpus_of(old)
    new = tightcut.repair(old, remove=[gpus[2 * seed], "spine0"])
    fresh = tightcut.plan(new.topology, **job, spare=[*map(str, new.spares)])
    assert (new.layout.dp, fresh.status) == (4, "optimal")
    assert new.bound <= fresh.value <= new.value <= fresh.value * Fraction(101, 100)
    assert tightcut.run(new, length=16).correct


def test_the_command_reads_standard_input(tmp_path, monkeypatch):
    command("plan", "dgx-a100:3", "--tp=8", "--spare=host2", "-o", "old.json", cwd=tmp_path)
    text = (tmp_path / "old.json").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    answer = json.loads(command("repair", "-", "--remove=gpu0", "--json").stdout)
    assert (answer["status"], answer["moved"][0]) == ("optimal", ["gpu0", "gpu16"])
