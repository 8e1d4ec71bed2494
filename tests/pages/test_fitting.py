"""What must stay legible and true: slow links, rounded figures, and tables on paper."""

import re
import shutil
import subprocess

import pytest

import tightcut
from tightcut.reports.collective.fabric_text import slow_links
from tightcut.reports.pages.collective.fabric import fabric_picture
from tightcut.reports.pages.collective.loads import LinkLoads
from tightcut.reports.pages.kit.content import Table
from tightcut.reports.pages.kit.tables import as_latex

WIDE = Table(
    "Runs",
    "",
    ["problem", "method", *(f"seconds of solver {n}" for n in range(12))],
    [
        [f"a torus with slow links, seed {r}", "auto", *(f"{r}.{c}" for c in range(12))]
        for r in range(70)
    ],
    labels=2,
)


@pytest.mark.parametrize("preset", ["dgx1", "mi250:2", "dgx-a100:2", "rail-only:4"])
def test_a_sound_fabric_has_no_slow_link(preset):
    assert not slow_links(tightcut.load_topology(preset))


def test_a_slow_link_is_labelled():
    fabric = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu3", "network", "50%")
    figure = fabric_picture(LinkLoads(tightcut.bound(fabric))).figure
    assert "slow: 12.5 of 25 GB/s" in [text.get_text() for text in figure.axes[0].texts]


def test_a_wide_and_long_table_is_cut_up_and_loses_nothing():
    latex = as_latex(WIDE)
    assert latex.count(r"\begin{table}") > 4
    cells = re.findall(r"(?<=& )\d+\.\d+", latex)
    assert sorted(cells) == sorted(cell for row in WIDE.rows for cell in row[2:])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_it_fits_the_paper(tmp_path):
    document = rf"\documentclass{{article}}\begin{{document}}{as_latex(WIDE)}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    words = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, re.findall("Overfull.*|Float too large", done.stdout)) == (0, [])


@pytest.mark.slow
def test_no_simulated_rate_is_rounded_up_past_the_bound():
    result = tightcut.solve("ring:2@93.333")
    rows = tightcut.report(result).markdown("bandwidth").splitlines()[4:]
    assert max(float(row.split("|")[2]) for row in rows) <= round(result.bound, 2)
