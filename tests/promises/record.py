"""Record what a release promises: its public surface, and files that it has written.

Install the release with the extras `test` and `torch`, and run this in tests/ with its Python:

    python -m promises.record

That adds releases/VERSION/. A record is never written again.
"""

import json
import re
import shutil
import sys
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import tightcut

from harness import REPOSITORY
from promises import scenarios, surface


def write_files():
    for name in scenarios.EXAMPLES:
        shutil.copy(REPOSITORY / "examples" / name, name)
    for name, text in scenarios.INPUTS.items():
        Path(name).write_text(text)
    for name, (writing, _) in scenarios.FILES.items():
        status, keys = surface.answer(writing.format(name))
        assert status == 0, (name, keys)
    Path("study", ".lock").unlink()
    # For the exit status of a check that fails.
    forged = json.loads(Path("allgather.json").read_text()) | {"algbw": "7"}
    Path("forged.json").write_text(json.dumps(forged))
    Path("forged.xml").write_text(Path("msccl.xml").read_text().replace('dstoff="0"', 'dstoff="1"'))


def documented_names():
    """The words that the manual sets as code, and the members that its examples use."""
    pages = [*REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/*.py")]
    code = re.findall(r"`[^`\n]+`|\.\w+", "\n".join(page.read_text() for page in pages))
    return set(re.findall(r"\b[a-z]\w*", " ".join(code)))


def keys_of(line):
    status, keys = surface.answer(line)
    types = surface.json_types(keys)
    return {"exit": status, "keys": {path: " ".join(sorted(types[path])) for path in types}}


def choices_of(line):
    choices = surface.offered_choices(line)
    assert choices, f"{line} lists no choices"
    return choices


def describe(files):
    def each(questions, ask):
        answers = {}
        for question in questions:
            with surface.in_a_copy_of(files):
                answers[question] = ask(question)
        return answers

    names = [f"{own}.{name}" for own in surface.MODULES for name in import_module(own).__all__]
    documented = documented_names()
    readings = {name: reading.format(name) for name, (_, reading) in scenarios.FILES.items()}
    return {
        "names": {name: surface.definition(name) for name in names},
        "results": each(
            scenarios.CALLS, lambda call: surface.members(surface.evaluate(call), documented)
        ),
        "defaults": each(scenarios.DEFAULTS, surface.evaluate),
        "commands": surface.commands(),
        "choices": each(scenarios.CHOICES, choices_of),
        "presets": surface.presets(),
        "answers": each(scenarios.COMMANDS, keys_of),
        "figures": each(readings.values(), lambda line: surface.answer(line)[1]),
    }


def laid_out(value, indent=""):
    """JSON with a line for each small object, so that a record can be read and searched."""
    if not isinstance(value, dict) or len(json.dumps(value)) < 100:
        return json.dumps(value)
    inner = indent + " "
    lines = [f"{inner}{json.dumps(key)}: {laid_out(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def main():
    folder = Path(__file__).resolve().parent / "releases" / tightcut.__version__
    if folder.exists():
        sys.exit(f"{folder} exists, and a record is never written again")
    with TemporaryDirectory() as files, chdir(files):
        write_files()
        record = describe(files)
        shutil.copytree(files, folder / "files")
    (folder / "files").chmod(0o755)
    (folder / "record.json").write_text(laid_out(record) + "\n")


if __name__ == "__main__":
    main()
