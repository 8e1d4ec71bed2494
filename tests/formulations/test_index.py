import re
from pathlib import Path

import pytest

from tightcut.formulations.index import INDEX, load

ROOT = Path(__file__).parents[2]
BUILDS_A_MODEL = re.compile(r"= .*(LinearProgram\(\)|ConcreteModel\(|cp\.Problem\(|Formula\()")


@pytest.mark.parametrize("entry", INDEX, ids=lambda entry: entry.builder.partition(":")[2])
def test_each_entry_exists_and_is_in_the_manual(entry):
    assert all(callable(load(place)) for place in (entry.builder, entry.decoder) if place)
    name = entry.builder.partition(":")[2]
    assert (
        f"| `{name}` | {entry.form} | {entry.accepts} |"
        in (ROOT / "docs" / "adding-a-formulation.md").read_text()
    )


def test_every_module_that_builds_a_model_is_listed():
    paths = [*ROOT.glob("formulations/*/**/*.py"), *ROOT.glob("certificates/*/**/*.py")]
    building = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in paths
        if path.parent.name != "reading" and BUILDS_A_MODEL.search(path.read_text())
    }
    assert building == {entry.builder.partition(":")[0] for entry in INDEX}
