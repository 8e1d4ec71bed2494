"""Layouts against Megatron's documented groups, and steps against counts made another way."""

from fractions import Fraction
from itertools import product

import pytest

from tightcut import InputError
from tightcut.instances.training.layout import Among, Layout, layouts, make_layout
from tightcut.instances.training.model import Shape, transformer
from tightcut.instances.training.step import Sharding, Step

DENSE = Shape("dense", Fraction(1200), 6, Fraction(600), Fraction(10))


def test_megatrons_groups_on_sixteen_ranks():
    layout = make_layout(tp=2, dp=2, pp=4)
    assert layout.groups(Among.TP)[:2] == [(0, 1), (2, 3)]
    assert layout.groups(Among.DP)[:3] == [(0, 2), (1, 3), (4, 6)]
    assert layout.groups(Among.PP)[:2] == [(0, 4, 8, 12), (1, 5, 9, 13)]
    assert layout.handovers(backward=True)[0] == ((12, 13), (8, 9))
    assert layout.handovers(backward=False, circular=True)[3] == ((12, 13), (0, 1))


def test_experts_divide_the_data_parallel_groups():
    layout = make_layout(2, 4, 2, 2, "tp,pp,dp")
    assert layout.groups(Among.DP)[0] == (0, 4, 8, 12)
    assert (layout.groups(Among.EP)[0], layout.groups(Among.EXPERT_DP)[0]) == ((0, 4), (0, 8))
    for layout, among in product(layouts(12, experts=6), Among):
        assert sorted(rank for group in layout.groups(among) for rank in group) == [*range(12)]
    assert len([*layouts(12)]) == 18


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: make_layout(dp=4, ep=3), "must divide DP"),
        (lambda: make_layout(order="tp-dp"), "names tp, dp and pp once"),
        (lambda: Step(DENSE, Layout(pp=7), 1).check(), "cannot fill"),
        (lambda: Step(DENSE, Layout(dp=2, ep=2), 1).check(), "no experts"),
    ],
)
def test_bad_layouts(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_the_bubble_equals_a_simulated_pipelines():
    for stages, parts, chunks in product(range(1, 5), range(1, 6), range(1, 4)):
        free, ready = [0] * stages, [0] * parts
        for _, part, stage in product(range(chunks), range(parts), range(stages)):
            free[stage] = ready[part] = max(free[stage], ready[part]) + 1
        step = Step(DENSE, Layout(pp=stages), parts, parts, chunks=chunks)
        assert (1 + step.bubble) * parts * chunks == max(free)


def test_memory_is_that_of_the_zero_paper():
    model = Shape("7.5B", Fraction(75, 10), 1, Fraction(1), Fraction(1))
    needed = [Step(model, Layout(dp=64), 1, sharding=one).memory for one in Sharding]
    assert [round(float(gigabytes), 1) for gigabytes in needed] == [120, 31.4, 16.6, 1.9]


def test_transfers_by_hand():
    step = Step(DENSE, Layout(2, 4, 2), batch=8, microbatches=4, sharding=Sharding.FSDP)
    assert step.flops == 3 * 8 * 600 / 4
    assert step.transfers() == [
        ("tp", "allreduce", 40, 48),
        ("pp", "forward", 40, 4),
        ("pp", "backward", 40, 4),
        ("dp", "reduce-scatter", 600, 4),
        ("dp", "allgather", 600, 8),
    ]
    experts = transformer("experts", 1, 10, 3, experts=4, active_experts=2)
    assert Step(experts, Layout(dp=4, ep=2), batch=1).transfers() == [
        ("ep", "alltoall", 2 * 60, 4),
        ("dp", "allreduce", 2 * 400, 1),
        ("expert-dp", "allreduce", 2 * 2 * 800, 1),
    ]
