"""The first promise: today's public surface holds that of every release."""

import re
from importlib import import_module

import pytest

from promises import surface
from promises.records import (
    RECORDS,
    breaches,
    definition_breaches,
    key_breaches,
    parameter_breaches,
    promised,
)


@promised("names")
def test_names(files, subject, promise):
    module, _, name = subject.rpartition(".")
    assert name in import_module(module).__all__
    assert definition_breaches(promise, surface.definition(subject)) == []


@promised("results")
def test_members_of_results(files, subject, promise):
    names = re.findall(r"\w+", " ".join(promise))
    assert definition_breaches(promise, surface.members(surface.evaluate(subject), names)) == []


@promised("defaults")
def test_defaults_that_no_signature_shows(files, subject, promise):
    assert breaches(promise, surface.evaluate(subject)) == []


@pytest.mark.parametrize("version", RECORDS)
def test_commands_and_flags(version):
    today, found = surface.commands(), []
    for words, flags in RECORDS[version]["commands"].items():
        found += parameter_breaches(flags, today[words], words) if words in today else [words]
    assert found == []


@promised("choices")
def test_choices(files, subject, promise):
    offered = surface.offered_choices(subject)
    unlisted = [word for word in promise if word not in offered]  # They may yet be accepted.
    assert [word for word in unlisted if surface.answer(subject.format(word))[0] == 2] == []


@pytest.mark.parametrize("version", RECORDS)
def test_presets(version):
    assert set(RECORDS[version]["presets"]) <= set(surface.presets())


@promised("answers")
def test_exit_statuses_and_json_keys(files, subject, promise):
    status, keys = surface.answer(subject)
    assert status == promise["exit"], keys
    assert key_breaches(promise["keys"], surface.json_types(keys)) == []


@pytest.mark.parametrize("version", RECORDS)
def test_a_record_has_an_answer_of_every_command(version):
    record = RECORDS[version]
    lines = [f"tightcut {line} " for line in (*record["answers"], *record["figures"])]
    with_json = [words for words, flags in record["commands"].items() if "--json" in flags]
    assert [w for w in with_json if not any(line.startswith(f"{w} ") for line in lines)] == []


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, *, c=2: 0, False),
        (lambda a=0, b=1.0, c=2, *, d=3, **more: 0, False),
        (lambda z, b=1, *, c=2: 0, True),
        (lambda a, c=2, b=1: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, /, b=1, *, c=2: 0, True),
        (lambda a, b, *, c=2: 0, True),
        (lambda a, b=1, *, c=3: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
        (lambda a, b=1: 0, True),
    ],
)
def test_which_signatures_break_a_call(later, breaks):
    old = surface.parameters(lambda a, b=1, *, c=2: 0)
    assert bool(parameter_breaches(old, surface.parameters(later))) == breaks


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        ({"rows": [{"rate": "7", "new": 1}], "seconds": 2, "cut": [1]}, False),
        ({"rows": [{"rate": 0.5}], "seconds": 0.5, "cut": None}, True),
        ({"rows": [{"rate": "0.5"}], "seconds": 0.5, "cut": None}, True),
        ({"rows": [{"speed": "1/2"}], "seconds": 0.5, "cut": None}, True),
        ({"rows": [{"rate": "1/2"}], "seconds": None, "cut": None}, True),
        ({"rows": [{"rate": "1/2"}], "seconds": 0.5}, True),
    ],
)
def test_which_answers_break_a_script(later, breaks):
    old = surface.json_types({"rows": [{"rate": "1/2"}], "seconds": 0.5, "cut": None})
    promise = {path: " ".join(types) for path, types in old.items()}
    assert bool(key_breaches(promise, surface.json_types(later))) == breaks
