"""The second promise: the files that a release wrote open whole, and give the same figures."""

import csv
import gzip
import json

import msgspec
import pytest

import tightcut

from harness import saved
from promises import surface
from promises.records import RECORDS, RELEASES, breaches, promised

# Sentences for people, and what a later release may well do better: neither is in the file.
NOT_FIGURES = ("assumptions", "runtimes", "method")


def stored(pattern):
    paths = sorted(RELEASES.glob(f"*/files/{pattern}"))
    assert paths
    return paths


def name_of(path):
    return str(path.relative_to(RELEASES))


def parsed(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


def in_order(value, key=None):
    """A collective's prices name their links, so their order means nothing."""
    if isinstance(value, dict):
        return {name: in_order(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return sorted(value) if key == "prices" else [in_order(item) for item in value]
    return value


SOLUTIONS = [
    RELEASES / version / "files" / line.removeprefix("verify ")
    for version, record in RECORDS.items()
    for line in record["figures"]
    if line.startswith("verify ")
]


@promised("figures")
def test_a_command_finds_the_same_figures(files, subject, promise):
    status, keys = surface.answer(subject)
    figures = {key: value for key, value in promise.items() if key not in NOT_FIGURES}
    assert (status, breaches(figures, keys)) == (0, [])


@pytest.mark.parametrize("path", [*SOLUTIONS, *stored("study/solutions/*")], ids=name_of)
def test_a_solution_loses_nothing_and_runs(path, tmp_path):
    result = tightcut.verify(path)
    assert breaches(in_order(parsed(path)), in_order(saved(result, tmp_path))) == []
    assert result.status == "infeasible" or tightcut.run(result).correct


@pytest.mark.parametrize("path", [*stored("topology.json"), *stored("*.graphml")], ids=name_of)
def test_a_topology_loses_nothing(path, tmp_path):
    """Its twin in JSON was written from the same fabric."""
    (twin,) = path.parent.glob(f"{path.stem}.json*")
    tightcut.describe(path).save(tmp_path / "again.json")
    assert breaches(parsed(twin), parsed(tmp_path / "again.json")) == []
    assert tightcut.solve(path).status == "optimal"


@pytest.mark.parametrize("folder", stored("study"), ids=name_of)
def test_a_study_loses_nothing(folder, tmp_path):
    results = tightcut.load_study(folder)
    written = {path.stem: parsed(path) for path in folder.glob("runs/*")}
    assert breaches(written, {run.id: msgspec.to_builtins(run) for run in results.runs}) == []
    for run in results.runs:
        assert tightcut.verify(results.solution_path(run)).value == run.value

    def rows(path):
        return list(csv.DictReader(path.read_text().splitlines()))

    results.save_table(tmp_path / "results.csv")
    assert breaches(rows(folder / "results.csv"), rows(tmp_path / "results.csv")) == []
