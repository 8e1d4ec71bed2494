"""Every kind of file has a page, which loads nothing and keeps names as text."""

import json
import re
import subprocess
import sys
from base64 import b64decode
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import tightcut
from tightcut import report
from tightcut.reports.pages.collective import bandwidth
from tightcut.reports.pages.kit.content import Table
from tightcut.reports.pages.kit.tables import as_latex, as_markdown
from tightcut.reports.studies.results import StudyResults

from harness import REPOSITORY, cases, command, slow, written

TESTS = REPOSITORY / "tests"
STORED = sorted([*TESTS.glob("*/stored*/*.json"), *TESTS.glob("schedules/stored/gnn/*.json")])
SVG = "data:image/svg+xml;base64,"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def drawings(self):
        held = [address.removeprefix(SVG) for address in self.addresses if address.startswith(SVG)]
        return [ElementTree.fromstring(b64decode(one)) for one in held]


def whole_page(source):
    made = report(source)
    html = made.html()
    page = Parsed(html)
    assert len(page.drawings) == page.tags.count("img") == len(made.figures)
    assert page.tags.count("table") == len(made.tables) > 0
    assert all(address.startswith("data:") for address in page.addresses)
    assert not re.search(r"https?://|url\(|@import", html)
    return page


@pytest.mark.parametrize(
    "path",
    [p if p.stem in ("v1-placement", "v1-moats") else slow(p) for p in STORED],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_each_stored_solution_has_a_page(path):
    page = whole_page(path)
    assert page.drawings
    assert str(tightcut.verify(path).status) in page.texts


def test_results_without_a_schedule():
    impossible = whole_page(tightcut.solve("torus:3x4", max_height=1))
    assert "infeasible" in impossible.texts
    assert "bound only" in whole_page(tightcut.bound("dgx-a100:2")).texts


@pytest.mark.parametrize("ports", [1, 2, 5, slow(300)])
@pytest.mark.parametrize("middles", [1, 40])
def test_switches_of_odd_shapes(ports, middles):
    flows = [{"inputs": sorted({0, ports - 1}), "outputs": sorted({0, ports // 2})}]
    assert whole_page(
        tightcut.wafer.route({"ports": ports, "middles": middles, "flows": flows})
    ).drawings


def test_studies(tmp_path):
    folder = TESTS / "studies" / "stored" / "v1"
    assert whole_page(folder).drawings
    assert report(folder / "study.json").tables == report(folder).tables
    assert "unfinished" in whole_page(StudyResults("not begun", tmp_path, [], 3)).texts


@pytest.mark.parametrize("family", cases(["wafer", "gnn", "jobs", "collective", "study"], quick=3))
def test_names_stay_text(family, awkward, names):
    page = whole_page(awkward[family])
    assert "b" not in page.tags
    assert page.tags.count("script") == (2 if family == "collective" else 1)
    text = "".join(page.texts)
    assert "\x1b" not in text
    drawn = "".join("".join(drawing.itertext()) for drawing in page.drawings)
    assert all(name in text for name in (*names[:3], names[4]))
    assert all(name in drawn for name in names[1:3])


def test_a_disagreement_leads_the_page(awkward):
    made = report(awkward["study"])
    assert made.tables[0] == "disagreements"
    assert "beyond the bound of 10" in made.summary()


def test_markdown_and_latex_cells_stay_text():
    table = Table("T", "50%", ["a_b", "n"], [["[x](y)|<i>*$\n", "1"], ["\\input{z}&~^#--", "2"]])
    assert as_markdown(table).splitlines()[2:] == [
        r"| a\_b | n |",
        "| --- | ---: |",
        r"| \[x\](y)\|\<i\>\*\$\\n | 1 |",
        r"| \\input{z}\&\~^\#-- | 2 |",
    ]
    latex = as_latex(table).splitlines()
    assert r"\caption{T. 50\%}" in latex
    assert r"{[}x{]}(y)\textbar{}\textless{}i\textgreater{}{*}\$\textbackslash{}n & 1 \\" in latex
    assert r"\textbackslash{}input\{z\}\&\textasciitilde{}\textasciicircum{}\#-{}- & 2 \\" in latex


def test_a_page_says_what_it_leaves_out(monkeypatch):
    result = tightcut.solve("dgx1")
    monkeypatch.setattr(bandwidth, "MOST_FOR_SEARCH", 1)
    assert "the others are left out" in report(result).markdown("bandwidth")
    monkeypatch.setattr(bandwidth, "MOST_SIMULATED", 1)
    assert "bandwidth" not in report(result).figures
    assert "Bandwidth against message size is left out" in report(result).html()


@pytest.mark.slow
def test_notebooks(awkward, monkeypatch):
    result = awkward["jobs"]
    assert Parsed(result._repr_html_()).tags == ["img", "pre"]
    assert Parsed(awkward["study"]._repr_html_()).tags == ["pre"]
    made = report(result)
    assert unescape(re.search('srcdoc="(.*?)"', made._repr_html_(), re.DOTALL)[1]) == made.html()

    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert Parsed(result._repr_html_()).texts == [result.summary()]
    with pytest.raises(tightcut.InputError, match=r'^.*pip install ".\[report\]"$'):
        report(result)


def test_results_load_no_plotting_library_until_shown():
    code = f"import sys, tightcut; tightcut.verify({str(STORED[0])!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "jinja2"} & set(loaded)


def test_each_format(awkward, tmp_path):
    made = report(awkward["jobs"])
    starts = {
        "html": b"<!doctype",
        "svg": b"<?xml",
        "PNG": b"\x89PNG",
        "md": b"**",
        "tex": b"\\begin",
    }
    for ending, start in starts.items():
        made.save(tmp_path / f"out.{ending}")
        assert (tmp_path / f"out.{ending}").read_bytes().lstrip().startswith(start)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("x.svg", {"figure": "gant"}, "did you mean 'gantt'"),
        ("x.tex", {"table": "none"}, "choose from waits, jobs"),
        ("x.html", {"figure": "gantt"}, "ends in .svg or .png"),
        ("x.png", {"table": "jobs"}, "ends in .md or .tex"),
        ("x.docx", {}, "end the name in .html"),
        ("no/x.html", {}, "does not exist"),
    ],
)
def test_bad_outputs(name, options, words, awkward, tmp_path):
    with pytest.raises(tightcut.InputError, match=words):
        report(awkward["jobs"]).save(tmp_path / name, **options)
    assert not any(tmp_path.iterdir())


def test_bad_sources(awkward, tmp_path):
    for source, words in [
        (tmp_path, "no study is stored here"),
        (REPOSITORY / "examples" / "first-study.toml", "give the folder"),
        (3, "not int"),
    ]:
        with pytest.raises(tightcut.InputError, match=words):
            report(source)
    with pytest.raises(tightcut.InputError, match="only to the solution of a collective"):
        report(awkward["jobs"], latency="1us")


def test_the_command(tmp_path):
    source, page = TESTS / "certificates" / "stored" / "wafer-routed.json", tmp_path / "page.html"
    done = command("report", source, "-o", page, "--json")
    assert json.loads(done.stdout)["tables"] == ["flows", "settings"]
    assert page.read_text() == report(source).html()

    forged = written(tmp_path, source.read_text().replace('"feasible"', '"optimal"'))
    assert command("report", forged, "-o", page).returncode == 1
    assert page.read_text() == report(source).html()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("family", ["collective", "gnn", "study"])
@pytest.mark.slow
def test_names_stay_text_when_the_user_saves_a_figure(family, awkward, tmp_path):
    """One of the names is no valid formula, so drawing it as one would fail."""
    report(awkward[family]).figure().savefig(tmp_path / "own.pdf")
    assert (tmp_path / "own.pdf").read_bytes().startswith(b"%PDF")
