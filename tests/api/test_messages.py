"""Messages name a flag on the command line, a keyword in Python and a key in a study file."""

import ast
import inspect
import re
from functools import cache, reduce

import pytest
import typer

import tightcut
from tightcut.cli import app
from tightcut.instances.errors import InputError, located, option
from tightcut.reports.pages.report import Report
from tightcut.runtimes.collective.chunks import LimitError, over_limit

from harness import REPOSITORY, command, written
from promises.surface import parameters

FOLDERS = ("instances", "schedules", "certificates", "runtimes", "formulations", "solvers")
FOLDERS += ("reports", "api")
# What other programs are told, or are to be told by the user.
OTHERS_FLAGS = (
    "--showtopo",
    "--shownodesbw",
    "--workload-configuration",
    "--oversubscribe",
    "--mca",
    "--version",
)
OTHERS_FLAGS += ("--preserve-credentials",)
STORED_KEYS = ("after --first",)
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


@cache
def modules():
    paths = (path for folder in FOLDERS for path in (REPOSITORY / folder).rglob("*.py"))
    return {p.relative_to(REPOSITORY).as_posix(): ast.parse(p.read_text("utf-8")) for p in paths}


def calls(tree, function):
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [node for node in nodes if getattr(node.func, "id", None) == function]


def text_of(node):
    """A string literal with X for each value that is put into it."""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(text_of, node.values))
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else "X"


def commands(group=None, words="tightcut"):
    """The flags of each command, by the words that call it."""
    group = group or typer.main.get_command(app)
    found = {words: {flag for parameter in group.params for flag in parameter.opts}}
    for name, inner in getattr(group, "commands", {}).items():
        found |= commands(inner, f"{words} {name}")
    return found


def public_keywords():
    packages = (tightcut, tightcut.gnn, tightcut.jobs, tightcut.wafer)
    members = (getattr(package, name, None) for package in packages for name in package.__all__)
    functions = [*filter(inspect.isfunction, members), Report.save]
    return set().union(*map(parameters, functions))


def resolve(name):
    return reduce(getattr, name.removeprefix("tightcut.").split("."), tightcut)


@pytest.mark.slow
def test_no_message_spells_out_a_flag_or_a_command():
    words = {name.split()[1] for name in commands() if " " in name} - {"report"}  # Also a noun.
    spelt_out = re.compile(rf"{FLAG}|--X|\btightcut ({'|'.join(words)})\b|`tightcut |(?<!\S)-o\b")
    found = []
    for path, tree in modules().items():
        if path.startswith(("api/cli/", "instances/errors.py")):
            continue
        exempt = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
        exempt = [node for node in exempt if isinstance(node, ast.Constant)]  # The docstrings.
        exempt += [node for call in calls(tree, "spelt") for node in ast.walk(call.args[0])]
        for node in set(ast.walk(tree)).difference(exempt):
            for match in spelt_out.finditer(text_of(node)):
                if match[0] not in OTHERS_FLAGS and text_of(node) not in STORED_KEYS:
                    found.append(f"{path}:{node.lineno}: {match[0]}")
    assert not found


@pytest.mark.slow
def test_every_option_in_a_message_is_a_flag_and_a_keyword():
    flags, known = set().union(*commands().values()), public_keywords()
    named = {text_of(c.args[0]) for tree in modules().values() for c in calls(tree, "option")}
    named = {name for name in named if "X" not in name}
    assert len(named) > 30
    for name in named:
        assert f"--{name.rpartition('.')[2].replace('_', '-')}" in flags
        function, keyword = re.fullmatch(r"(?:([\w.]+)\()?(\w*).*", option(name)).groups()
        if not function:
            assert keyword in known
        elif keyword:
            assert keyword in parameters(resolve(function))
        else:
            assert callable(resolve(function if "." in function else f"Result.{function}"))


@pytest.mark.slow
def test_every_command_in_a_message_exists_in_both_spellings():
    flags = commands()
    pairs = [map(text_of, c.args) for tree in modules().values() for c in calls(tree, "spelt")]
    assert pairs
    for on_command_line, in_python in pairs:
        words = re.search(r"tightcut( [a-z]+)+", on_command_line)
        allowed = flags[words[0]] if words else set().union(*flags.values())
        assert set(re.findall(rf"{FLAG}|(?<!\S)-o\b", on_command_line)) <= allowed
        for function in re.findall(r"(?:^|`)([\w.]+)\(", in_python):
            assert callable(resolve(function))


def test_one_fault_in_three_spellings(tmp_path):
    slurm = written(tmp_path, "SwitchName=s Nodes=n[1-2]\n", "topology.conf")
    study = '[[sweep]]\nfamily = "collective"\ninstances = "topology.conf"\n'
    with pytest.raises(InputError, match=re.escape("as load_topology(link_rate='400Gbps')")):
        tightcut.solve(slurm)
    assert "as --link-rate 400Gbps" in command("solve", slurm).stderr
    dry_run = command("study", written(tmp_path, study, "study.toml"), "--dry-run", cwd=tmp_path)
    assert 'as link_rate = "400Gbps"' in dry_run.stderr


def test_an_assumption_names_the_keyword_and_survives_in_a_file(tmp_path):
    result = tightcut.solve("switch:2")
    assert "each host is one rank (load_topology(host=...))" in result.assumptions
    result.save(tmp_path / "s.json")
    assert tightcut.verify(tmp_path / "s.json").assumptions == result.assumptions


def test_a_place_leaves_an_error_its_class_and_fields():
    with pytest.raises(LimitError, match=r"^file: blocks: 3 are") as caught, located("file"):
        raise over_limit("blocks", 3, 2)
    assert caught.value.needed == 1.5
