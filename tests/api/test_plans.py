"""Plans for training jobs, against closed forms and against trying every strategy."""

import json
import random
from fractions import Fraction
from itertools import permutations

import pytest

import tightcut
from tightcut import CheckError, InputError
from tightcut.collective.running.repertoire import Repertoire
from tightcut.instances.collective.faults import with_faults
from tightcut.instances.training.huggingface import read_config
from tightcut.instances.training.traffic import groups_of

from fabrics import fabric as fabric_of
from harness import REPOSITORY, cases, command, saved, written

CONFIG = REPOSITORY / "examples" / "config.json"
TINY = {"layers": 4, "hidden": 1000, "sequence": 100}
WEIGHTS, ACTIVATIONS = 2 * 12 * 4 * 1000**2, 2 * 100 * 1000  # Bytes.


def racks(uplink=10, gpus=2):
    """Two switches with some GPUs each at 100 GB/s, and a thin link between them."""
    nodes = [{"id": f"gpu{n}"} for n in range(2 * gpus)]
    edges = [(f"gpu{n}", "ab"[n // gpus], 100) for n in range(2 * gpus)] + [("a", "b", uplink)]
    return {
        "nodes": nodes + [{"id": name, "kind": "switch"} for name in "ab"],
        "edges": [{"source": a, "target": b, "bandwidth": rate} for a, b, rate in edges],
    }


@pytest.fixture(scope="module")
def planned():
    return tightcut.plan(racks(), TINY, tp=2, global_batch=6)


def times(plan):
    return {phase.name: phase.seconds * 10**9 for phase in plan.phases}


def test_groups_share_the_links(planned):
    # In a pair an allreduce sends its size each way. Both DP pairs cross the one thin link.
    expected = {"tp-allreduce": 4 * 4 * 3 * ACTIVATIONS / 100, "dp-allreduce": WEIGHTS / 10}
    assert times(planned) == expected
    assert (planned.status, planned.gap) == ("optimal", 0)
    assert planned.value == planned.baseline_seconds == Fraction(sum(expected.values())) / 10**9
    assert "dp-allreduce is limited by" in planned.summary()
    assert "TP 2, DP 2" in repr(planned)


def test_an_order_places_the_groups():
    plan = tightcut.plan(racks(), tp=2, order="dp-tp-pp")
    assert times(plan) == {"tp-allreduce": 2 * 10**9 / 10, "dp-allreduce": 10**9 / 100}


def test_phases_that_overlap_are_solved_together():
    apart, together = (tightcut.plan(racks(), pp=2, together=sets) for sets in (None, "pp+dp"))
    assert times(apart)["pp-forward"] == times(apart)["pp-backward"] == 2 * 10**9 / 10
    assert times(together) == {"pp-forward+pp-backward+dp-allreduce": 2 * 10**9 / 10}
    assert together.baseline_seconds == together.value
    assert "+ dp-allreduce" in together.summary()


def test_experts_and_sharding_add_their_phases():
    plan = tightcut.plan(racks(), TINY | {"experts": 2}, ep=2, sharding="zero1")
    assert [*times(plan)] == [
        *("ep-alltoall", "dp-reduce-scatter", "dp-allgather"),
        *("expert-dp-reduce-scatter", "expert-dp-allgather"),
    ]
    assert times(plan)["ep-alltoall"] == 4 * 4 * ACTIVATIONS / 2 / 100
    assert all(phase.baseline_seconds >= phase.seconds for phase in plan.phases)


def test_no_gpu_relays_for_another_group_unless_asked():
    # In a ring of four, opposite GPUs reach each other only through the other pair.
    with pytest.raises(InputError, match=r"dp-allreduce: .* unreachable"):
        tightcut.plan("ring:4", tp=2)
    plan = tightcut.plan("ring:4", tp=2, relay=True)
    assert plan.status == "optimal"
    with pytest.raises(InputError, match="GPUs outside it"):
        plan.group_results([0, 2])


def test_a_box_is_not_credited_with_its_nics():
    native, free = (tightcut.plan("dgx-h100:2", tp=8, native_routes=rule) for rule in (True, False))
    # Each GPU sends 2 (8 - 1) / 8 of the message, by 450 GB/s of NVLink or with 50 of NIC too.
    assert times(native)["tp-allreduce"] == Fraction(7, 4 * 450) * 10**9
    assert times(free)["tp-allreduce"] == Fraction(7, 4 * 500) * 10**9
    assert native.phases[0].free_seconds == free.phases[0].seconds
    for plan in (native, free):
        assert (plan.status, plan.baseline_seconds) == ("optimal", plan.value)
    assert "with any, tp-allreduce could take up to 10% less" in native.summary()
    assert [phase.limit for phase in native.phases] == ["every GPU's NVLink", "every GPU's NIC"]
    first = native.to_dict()["phases"][0]
    assert (first["collective"], first["algbw"]) == ("allreduce", "1800/7")


@pytest.mark.parametrize("seed", cases(range(12), quick=2))
def test_a_mirrored_phase_is_as_if_solved_by_itself(seed):
    fabric = racks(uplink=5 + seed, gpus=3)
    for edge in fabric["edges"][:6]:
        edge["bandwidth"] = random.Random(f"{seed} {edge}").choice([4, 9, 100])
    plan = tightcut.plan(fabric, pp=2 + seed % 2, sharding="zero1")
    for phase in plan.phases:
        groups = groups_of(plan.layout, phase.transfers)
        alone = tightcut.solve(fabric, groups=groups, relay=False, native_routes=True)
        assert (phase.result.status, phase.result.algbw) == ("optimal", alone.algbw)
    assert tightcut.run(plan, length=24).correct


def test_the_baselines_of_unlike_groups_do_not_pile_onto_one_spine():
    edges = [(f"gpu{n}", "ab"[n // 2], 100 + n) for n in range(4)]
    edges += [(leaf, spine, 10) for leaf in "ab" for spine in "xy"]
    plan = tightcut.plan(fabric_of([f"gpu{n}" for n in range(4)], "abxy", edges), pp=2)
    assert plan.phases[0].baseline_seconds == plan.phases[0].seconds == Fraction(2, 20)


def test_gpus_without_a_nic_borrow_one_if_they_may():
    bare = with_faults(tightcut.load_topology("dgx-a100:2"), remove_link="gpu[1,9],network")
    with pytest.raises(InputError, match="give relay=True"):
        tightcut.plan(bare, tp=8)
    last = tightcut.plan(bare, tp=8, relay=True).phases[-1]
    assert last.baseline_seconds >= last.seconds == Fraction(8, 7 * 25)


def test_many_unlike_sends_need_no_linear_program(monkeypatch):
    monkeypatch.setattr("tightcut.collective.plans.planning._MANY_SENDS", 3)
    faults = {"remove_link": "gpu[1,2,11,20],network", "set_link": "gpu12,network=50%"}
    bare = with_faults(tightcut.load_topology("dgx-a100:3"), **faults)
    forward = tightcut.plan(bare, tp=8, pp=3, relay=True).phases[1]
    assert (forward.result.method, forward.result.status) == ("detours", "optimal")
    assert forward.seconds == Fraction(8, 6 * 25)  # The first host has six NICs for eight sends.


def test_links_that_are_as_full_as_those_in_the_proof_are_named():
    assert {phase.limit for phase in tightcut.plan("torus:4x4", tp=4).phases} == {
        "every link between two GPUs of a group"
    }
    both_ways = tightcut.plan("dgx-a100:4", tp=8, pp=4, together="pp").phases[1]
    assert both_ways.seconds == Fraction(2, 25)  # The middle stages send both ways.
    assert "; as full: the NICs of gpu" in both_ways.limit


@pytest.mark.slow
@pytest.mark.parametrize(("in_network", "seconds"), [(False, Fraction(7, 4)), (True, 1)])
def test_native_routes_are_proved_beyond_512_gpus(in_network, seconds, tmp_path):
    boxes = tightcut.load_topology("rail-optimised:72", in_network=in_network)
    tightcut.plan(boxes, tp=8, pp=9).save(tmp_path / "plan.json")
    plan = tightcut.verify(tmp_path / "plan.json")
    assert (plan.status, plan.phases[0].seconds * 450) == ("optimal", seconds)


def test_a_plan_that_is_out_of_time_is_still_whole(clock, tmp_path):
    def slowly(stage, _):
        clock.advance(100 * (stage == "finding the symmetry"))

    options = {"tp": 4, "pp": 2, "ep": 2, "sharding": "zero1"}
    plan = tightcut.plan("dgx-a100:4", **options, time_limit=50, progress=slowly)
    assert (plan.status, plan.stop, plan.baseline_seconds) == ("feasible", "time-limit", None)
    assert plan.bound <= tightcut.plan("dgx-a100:4", **options).value < plan.value
    assert "the time ran out" in plan.summary()
    plan.save(tmp_path / "plan.json")
    assert tightcut.run(tmp_path / "plan.json", length=32).correct


def test_one_file_is_verified_and_run(planned, tmp_path):
    planned.save(path := tmp_path / "plan.json")
    again = tightcut.verify(path)
    assert (again.status, again.value, again.assumptions) == (
        "optimal",
        planned.value,
        planned.assumptions,
    )
    assert again.to_dict()["phases"][1]["transfers"] == planned.to_dict()["phases"][1]["transfers"]
    execution = tightcut.run(path, length=24)
    assert execution.to_dict()["correct"]
    assert str(execution).count("correct") == 2
    assert tightcut.load_topology(path).links == again.topology.links
    with pytest.raises(InputError, match="each phase"):
        tightcut.export_proof(path, tmp_path / "proofs")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file.update(order="dp-ep-tp-pp", ep=2, tp=1, dp=4), "groups|compute"),
        (lambda file: file.update(order="ep-dp-tp-pp"), "other groups"),
        (lambda file: file.update(dp=4), "8 ranks"),
        (lambda file: file.update(value="1/1000000"), "claims value"),
        (lambda file: file.update(status="feasible"), "claims status"),
        (lambda file: file["phases"].pop(), "claims value"),
        (lambda file: file["phases"][0]["transfers"][0].update(times=1), "claims value"),
        (lambda file: file["phases"][0]["transfers"][0].update(among="pp"), "have no allreduce"),
        (lambda file: file["phases"][1]["solution"].update(algbw="99"), "dp-allreduce: .* algbw"),
    ],
)
def test_a_changed_file_is_refused(planned, tmp_path, change, words):
    change(file := saved(planned, tmp_path))
    with pytest.raises((CheckError, InputError), match=words):
        tightcut.verify(written(tmp_path, file))


@pytest.mark.parametrize("fabric", [racks(gpus=3), "dgx-a100:2"], ids=["racks", "boxes"])
def test_each_process_group_gets_its_own_part(fabric):
    plan = tightcut.plan(fabric, tp=2, order="dp-tp-pp" if fabric == "dgx-a100:2" else "tp-dp-pp")
    repertoire, world = Repertoire.load_for_job(plan), plan.layout.ranks
    for members in (plan.layout.groups("tp")[-1], plan.layout.groups("dp")[-1]):
        (entry,) = repertoire.for_group(members, world).entries
        assert entry.rank_names == [f"gpu{rank}" for rank in members]
        assert tightcut.run(entry.result, length=30).correct
    assert not repertoire.for_group([0, world - 1], world).entries
    with pytest.raises(InputError, match="but 3 run"):
        repertoire.for_group([0, 1], 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tp": 3}, "3 does not divide the 4 GPUs"),
        ({"tp": 2, "dp": 4}, "= 8, but the fabric has 4"),
        ({"spare": "a"}, "not a switch"),
        ({"spare": "gpu0", "tp": 2}, "does not divide the 3 GPUs"),
        ({"global_batch": 4}, "applies to a model"),
        ({"model": TINY, "global_batch": 6}, "multiple of 4"),
        ({"model": TINY, "memory": 0.5}, "needs at least 0.8 GB, and has 0.5"),
        ({"model": TINY, "memory": 8e10}, "is in GB"),
        ({"model": TINY, "ep": 2}, "no experts"),
        ({"model": TINY, "sequence": 8}, "applies to a Hugging Face"),
        ({"model": "gpt3"}, "did you mean 'gpt-3'"),
        ({"model": {"n_embd": 12, "n_layer": 2, "n_head": 3}, "tp": 2}, "3 attention heads"),
        ({"model": {"model_type": "llama"}}, '"hidden_size" is missing'),
        ({"model": {"d_model": 8, "is_encoder_decoder": True}}, "an encoder and a decoder"),
        ({"together": "dp+pp"}, "no phase 'pp'; there are dp-allreduce"),
        ({"together": "dp"}, "names one phase"),
        ({"pp": 2, "together": ["pp", "dp+pp-forward"]}, "in two overlaps"),
    ],
)
def test_what_cannot_be_planned(options, words):
    with pytest.raises(InputError, match=words):
        tightcut.plan(racks(), **options)


_LLAMA = json.loads(CONFIG.read_text())
_MIXTRAL = _LLAMA | {"vocab_size": 32000, "num_local_experts": 8, "num_experts_per_tok": 2}
_GPT2 = {"model_type": "gpt2", "n_embd": 1600, "n_layer": 48, "n_head": 25, "vocab_size": 50257}
_DEEPSEEK = {
    **{"hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61},
    **{"num_attention_heads": 128, "vocab_size": 129280, "tie_word_embeddings": False},
    **{"n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8},
    **{"moe_intermediate_size": 2048, "first_k_dense_replace": 3, "v_head_dim": 128},
    **{"kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64},
}


@pytest.mark.parametrize(
    ("config", "billions"),
    [(_LLAMA, 8.03), ({"text_config": _MIXTRAL}, 46.7), (_GPT2, 1.558), (_DEEPSEEK, 671)],
)
def test_a_config_gives_the_published_number_of_weights(config, billions):
    assert float(read_config(config).shape.parameters) == pytest.approx(billions * 1e9, rel=0.003)


def test_a_models_type_may_be_typed_loosely_or_left_out():
    assert read_config(_GPT2 | {"model_type": " GPT2"}).shape == read_config(_GPT2).shape
    assert read_config(_LLAMA | {"model_type": None}).shape.name == "model"


def test_the_search_agrees_with_planning_every_strategy():
    job, every = {"global_batch": 4, "memory": 0.5, "sharding": "ddp"}, {}
    for tp, pp in [(1, 2), (1, 4), (2, 1), (2, 2), (4, 1)]:  # With DP = 4 it does not fit.
        for order in permutations(["tp", "dp", "pp"]):
            degrees = {"tp": tp, "pp": pp, "dp": 4 // tp // pp}
            if (key := tuple((a, degrees[a]) for a in order if degrees[a] > 1)) not in every:
                every[key] = tightcut.plan(racks(), TINY, tp=tp, pp=pp, order=order, **job).value
    for top in (2, 99):
        (fabric,) = tightcut.search_plans(racks(), TINY, top=top, **job).fabrics
        assert (fabric.fitting, fabric.is_complete) == (len(every), True)
        assert [one.seconds for one in fabric.best] == sorted(every.values())[:top]


def test_a_search_that_is_out_of_time_still_ranks_one(clock):
    stages = []

    def slowly(stage, _):
        stages.append(stage)
        clock.advance(100 * (stages.count("finding the symmetry") > 6))

    job = {"global_batch": 16, "memory": 0.3, "top": 99}
    (whole,) = tightcut.search_plans("dgx-a100:2", TINY, **job).fabrics
    (cut,) = tightcut.search_plans(
        "dgx-a100:2", TINY, **job, time_limit=50, progress=slowly
    ).fabrics
    assert (whole.is_complete, cut.is_complete) == (True, False)
    assert 0 < len(cut.best) < len(whole.best)
    least = {one.strategy: one.seconds for one in whole.best}
    assert all(one.seconds >= least[one.strategy] for one in cut.best)


def test_the_search_takes_the_least_sharding_that_fits():
    for memory, sharding in [(1, "ddp"), (0.4, "zero1"), (0.2, "fsdp")]:
        ranking = tightcut.search_plans(racks(), TINY, dp=4, memory=memory).to_dict()
        assert [one["sharding"] for one in ranking["fabrics"][0]["best"]] == [sharding]
    with pytest.raises(InputError, match=r"no strategy divides .* does not fit"):
        tightcut.search_plans(racks(), TINY, memory=0.1)
    with pytest.raises(InputError, match="no strategy with these degrees"):
        tightcut.search_plans(racks(), TINY, tp=3)


def test_the_command(tmp_path):
    written(tmp_path, racks(), "racks.json")
    written(tmp_path, {"n_embd": 64, "n_layer": 2, "n_head": 4}, "config.json")
    words = ["plan", "racks.json", "--model", tmp_path]
    done = command(*words, "--tp=2", "-o", "plan.json", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["status"] == "optimal"
    assert "assuming a sample has 4,096 tokens (--sequence)" in done.stderr
    assert command("verify", "plan.json", cwd=tmp_path).stdout.startswith("valid: optimal")
    slower = "racks.json --set-link a,b=50% --ranks=0-3"
    done = command(*words, "--search", "--dp=4", "--versus", slower, cwd=tmp_path)
    assert done.stdout.splitlines()[-1].endswith("+100%")
    for more, message in [
        (["--top=2"], "apply to --search"),
        (["--search", "-o", "x.json"], "saves nothing"),
        (["--search", "--versus", "dgx1 --hots x"], "did you mean '--host'"),
        (["--search", "--versus", "dgx1 --in-network --host"], "needs a value"),
    ]:
        done = command(*words, *more, cwd=tmp_path)
        assert (done.returncode, message in done.stderr) == (2, True)


def test_the_page(planned):
    report = tightcut.report(planned)
    assert report.figures == ("phases", "loads-tp-allreduce", "loads-dp-allreduce")
    assert "| dp-allreduce | optimal | 2 of 2 |" in report.markdown("phases")
    widths = [bar.get_width() for bar in report.figure().axes[0].patches[:2]]
    assert widths == pytest.approx([1000 * float(phase.seconds) for phase in planned.phases])


@pytest.mark.slow
def test_the_baselines_are_spread_over_the_spines(tmp_path):
    fabric = tightcut.load_topology("fat-tree:8,radix=16", host="dgx-h100", oversubscription=1)
    plan = tightcut.plan(fabric, CONFIG, tp=8, pp=2)
    assert plan.status == "optimal"
    assert plan.baseline_seconds == plan.value  # A ring on one NIC of each host is optimal.
    assert "Time by phase" in tightcut.report(plan).html()


def test_experts_in_every_other_layer_are_not_miscounted():
    config = json.loads(CONFIG.read_text())
    assert read_config(config | {"moe_layer_freq": 1}) == read_config(config)
    with pytest.raises(tightcut.InputError, match="interleave_moe_layer_step"):
        read_config(config | {"interleave_moe_layer_step": 2})
