import tightcut


def test_a_step_schedule_is_not_given_the_bound_on_trees(tmp_path):
    result = tightcut.solve("ring:4", "allreduce", size=1000)
    assert result.steps
    (proof,) = tightcut.export_proof(result, tmp_path).proofs
    assert proof.bound == result.bound == 100
