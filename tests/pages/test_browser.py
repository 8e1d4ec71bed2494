"""The pages' scripts, in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from html import escape, unescape
from urllib.parse import unquote

import pytest

import tightcut
from tightcut import report

from harness import HANG_SECONDS

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
)
# Runs `steps` on the page in each frame, and leaves what they return in the document.
DRIVER = """<!doctype html><meta charset="utf-8">%s<pre id="found"></pre><script>
onload = () => {
  const found = [...document.querySelectorAll("iframe:not([sandbox])")].map((frame) => {
    const page = frame.contentDocument;
    const one = (selector) => page.querySelector(selector);
    const all = (selector) => [...page.querySelectorAll(selector)];
    %s
  });
  document.getElementById("found").textContent = JSON.stringify(found);
};
</script>"""


@pytest.fixture
def browse(tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    resource = pytest.importorskip("resource")
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        pytest.skip("Chromium does not start under a limit on address space (ulimit -v)")

    def run(pages, steps, beside=""):
        frames = "".join(f'<iframe srcdoc="{escape(page)}"></iframe>' for page in pages)
        driver = tmp_path / "driver.html"
        driver.write_text(DRIVER % (frames + beside, steps), encoding="utf-8")
        flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        done = subprocess.run(
            [program, *flags, driver.as_uri()],
            capture_output=True,
            encoding="utf-8",
            timeout=HANG_SECONDS,
        )
        complaints = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
        assert done.returncode == 0, done.stderr
        return json.loads(
            unescape(re.search('<pre id="found">(.*?)</pre>', done.stdout)[1])
        ), complaints

    return run


@pytest.mark.slow
def test_an_error_in_a_script_would_be_noticed(browse):
    _, complaints = browse(["<script>missing()</script>"], "return null;")
    assert "missing is not defined" in complaints[0]


@pytest.mark.slow
def test_each_family_loads_and_offers_its_files(browse, awkward):
    reports = [report(source) for source in awkward.values()]
    found, complaints = browse(
        [made.html() for made in reports],
        """const files = {};
        frame.contentWindow.HTMLAnchorElement.prototype.click = function () {
          files[this.download] = this.href;
        };
        all("[data-save]").forEach((button) => button.click());
        for (const name in files) if (/svg|png/.test(name)) files[name] = files[name].slice(0, 14);
        return [all("img").map((image) => image.naturalWidth > 0), files];""",
        beside=reports[0]._repr_html_(),
    )
    assert not complaints
    for made, (loaded, files) in zip(reports, found, strict=True):
        assert loaded == [True] * len(made.figures)
        for name in made.figures:
            assert (files[f"{name}.svg"], files[f"{name}.png"]) == (
                "data:image/svg",
                "data:image/png",
            )
        for name in made.tables:
            assert unquote(files[f"{name}.md"].partition(",")[2]) == made.markdown(name)
            assert unquote(files[f"{name}.tex"].partition(",")[2]) == made.latex(name)


@pytest.mark.slow
def test_stepping_through_trees(browse, awkward, names):
    results = [awkward["collective"], tightcut.solve("switch:80", "broadcast")]
    found, complaints = browse(
        [report(result).html() for result in results],
        """const slider = one("#hop"), trees = [];
        do {
          const sent = [];
          for (let hop = 0; hop <= slider.max; hop++) {
            slider.value = hop;
            slider.dispatchEvent(new Event("input"));
            sent.push(all("#tree-by-depth .hop:is(.done, .now)").length);
          }
          trees.push({
            sent,
            label: one("#tree-choice").value,
            reached: all("#tree-on-fabric .node:is(.done, .now)").length,
            root: one("#tree-on-fabric .root title").textContent,
          });
          one("#tree-next").click();
        } while (one("#tree-choice").selectedIndex);
        return trees;""",
    )
    assert not complaints
    for result, trees in zip(results, found, strict=True):
        assert len(trees) == result.trees
        assert max(len(tree["sent"]) for tree in trees) == result.height + 1
        for tree in trees:
            assert tree["sent"] == sorted(set(tree["sent"]))
            assert (tree["sent"][0], tree["sent"][-1]) == (0, result.ranks - 1)
            assert tree["reached"] == result.ranks
            assert tree["root"] in tree["label"]
    assert {tree["root"] for tree in found[0]} & set(names)


@pytest.mark.slow
def test_stepping_through_phases(browse, awkward):
    found, complaints = browse(
        [report(awkward["wafer"]).html()],
        """return [1, 1, -1, -1, -1].map((step) => {
          one(`[data-step="${step}"]`).click();
          return [...one(".frame").querySelectorAll("figure")]
            .filter((figure) => figure.offsetHeight).map((figure) => figure.dataset.name).join();
        });""",
    )
    assert not complaints
    assert found == [["switch-2", "switch-3", "switch-2", "switch", "switch-6"]]


@pytest.mark.slow
def test_an_all_to_all_lights_each_gpu_as_it_is_reached_and_shows_its_shares(browse):
    found, complaints = browse(
        [report(tightcut.solve("dgx1", "alltoall")).html()],
        """const slider = one("#hop"), senders = [];
        const lit = (svg) => [...new Set(
          all(`${svg} .node:is(.done, .now) title`).map((title) => title.textContent))].sort();
        do {
          slider.value = 1;
          slider.dispatchEvent(new Event("input"));
          const kept = all("text.destination").map((text) => text.textContent.split(" keeps "));
          senders.push([lit("#tree-on-fabric"), lit("#tree-by-depth"), kept]);
          one("#tree-next").click();
        } while (one("#tree-choice").selectedIndex);
        return senders;""",
    )
    assert not complaints
    for on_fabric, by_depth, kept in found[0]:
        assert on_fabric == by_depth
        shares = Counter()
        for name, share in kept:
            shares[name] += float(share.rstrip("%"))
        assert list(shares.values()) == pytest.approx([12.5] * 7, abs=0.1)


@pytest.mark.slow
def test_a_menu_that_the_browser_restores_is_obeyed(browse, awkward):
    found, _ = browse(
        [report(awkward[family]).html() for family in ("collective", "wafer")],
        """one("select").selectedIndex = one("select").length - 1;
        frame.contentWindow.dispatchEvent(new Event("pageshow"));
        const drawn = one("#tree-on-fabric .root title")?.textContent
          ?? one("figure:not([hidden])").dataset.label;
        return one("select").value.includes(drawn) && !one("option").value.includes(drawn);""",
    )
    assert found == [True, True]


@pytest.mark.slow
def test_the_header_names_the_limit_and_a_long_table_its_hidden_rows(browse):
    fabric = tightcut.load_topology("dgx-a100:4").with_bandwidth("gpu3", "network", "50%")
    made = report(tightcut.solve(fabric))
    ((claims, before, after),), _ = browse(
        [made.html()],
        """const box = one("[data-name=links] .rows");
        const more = () => box.nextElementSibling.textContent;
        const before = more();
        box.scrollTop = box.scrollHeight;
        box.dispatchEvent(new Event("scroll"));
        return [all("header .claim").map((line) => line.textContent), before, more()];""",
    )
    assert claims.pop(0).startswith("In steady state, ")
    assert claims[0] == "Proved optimal for all schedules, in steady-state bandwidth."
    assert claims[1].startswith("Limited by the NICs of gpu3, gpu0, gpu1, gpu2, and 4 more")
    assert claims[2] == "Slower than their like: gpu3 to network at 12.5 of 25 GB/s."
    assert (bool(re.fullmatch(r"Scroll for \d+ more of the 40 rows", before)), after) == (True, "")
