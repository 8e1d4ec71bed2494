"""The examples, and the commands and programs in the manual, run as written."""

import json
import re
import runpy
import shlex
import shutil

import pytest
import typer
from typer.testing import CliRunner

import tightcut
from tightcut.cli import app
from tightcut.cli.tasks import TASKS

from harness import REPOSITORY, cases, written

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


@pytest.mark.usefixtures("in_a_copy")
@pytest.mark.parametrize("page", cases(PAGES, quick=1), ids=lambda page: page.name)
def test_page(page, tmp_path):
    printed = {"  ..."}
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, done.exit_code) == ("tightcut", 0), f"{line}\n{done.output}"
        printed |= set(done.stdout.splitlines())
    if page.name == "tutorials.md":
        assert set("".join(blocks(page, "text")).splitlines()) <= printed
    for code in blocks(page, "python"):
        runpy.run_path(str(written(tmp_path, code, "snippet.py")))


def test_the_readme_shows_real_output():
    (shown,) = blocks(REPOSITORY / "README.md", "text")
    fabric = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu3", "network", "50%")
    printed = tightcut.solve(fabric).summary().splitlines()
    assert set(shown.splitlines()) - set(printed) == {"  ..."}


def test_the_help_has_each_command_under_one_task():
    listed = [name for names in TASKS.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert set(TASKS) <= set(CliRunner().invoke(app, "--help").stdout.replace(":", "").split("\n"))


def test_the_sample_solution_file(tmp_path):
    for sample in blocks(REPOSITORY / "docs" / "formats.md", "json"):
        assert tightcut.verify(written(tmp_path, sample)).status == "optimal"


@pytest.mark.parametrize(
    ("name", "words"),
    [("own_constraint_pyomo", "160 GB/s"), ("own_constraint_cvxpy", "optimal")],
)
def test_example(name, words, capsys):
    runpy.run_path(str(REPOSITORY / "examples" / f"{name}.py"))
    assert words in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_copy")
def test_the_notebook_ends_with_a_checked_export(tmp_path):
    cells = json.loads((REPOSITORY / "examples" / "network_design.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    names = runpy.run_path(str(written(tmp_path, code, "notebook.py")))
    # Half of the message crosses between the boxes, and the money buys four more cables there.
    assert names["design"].algbw == tightcut.solve(names["design"].topology).algbw <= 2 * 5 * 25
    assert (tmp_path / "design.xml").exists()
